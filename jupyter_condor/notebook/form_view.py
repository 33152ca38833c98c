"""A submit form for a notebook."""

from __future__ import annotations

import html
from pathlib import Path
from typing import Any

import ipywidgets

from ..credentials import tickets
from ..credentials.kinds import credentials_status
from ..errors import CondorError
from ..jobs.job_set import JobSet
from ..pool import Pool
from ..submit.form import SubmitForm
from ..units import count_of
from . import static_view
from .job_view import JobView

_LABELS = {
    "executable": ("Program", "a file, or a command on PATH"),
    "arguments": ("Arguments", "--seed $(item)"),
    "name": ("Name", ""),
    "cpus": ("CPUs", ""),
    "memory": ("Memory", ""),
    "disk": ("Disk", "such as 10GB"),
    "gpus": ("GPUs", ""),
    "time": ("Time", "such as 3h"),
    "container": ("Container", "docker://…, a .sif file, or host"),
    "inputs": ("Input files", "with commas between them"),
    "outputs": ("Output files", "default: all new files"),
}
_SWITCHES = {"forward_ticket": "Forward my ticket", "reboot_safe": "Outlive a reboot"}
_FILE_CREDENTIALS = {"x509": "send_proxy", "token": "send_token"}


class SubmitFormView(ipywidgets.VBox):
    """A form that previews a submit description, checks it and submits it.

    Args:
        pool: The pool to submit to. By default it is `Pool()`.
        values: The fields' starting values: `executable`, `arguments`, `name`, `cpus`, `memory`,
            `disk`, `gpus`, `time`, `container`, `inputs`, `outputs`, `schedd`, `items`,
            `header`, `own_folders`, `send_environment`, `forward_ticket`, `send_proxy`,
            `send_token` and `reboot_safe`.

    Attributes:
        jobs: The jobs of the last submit, or None.
        fields: The input widgets, by the names above.
        button: The Submit button.

    Raises:
        InvalidInput: One of `values` is not a field of the form.

    Example:
        >>> SubmitFormView(executable="sim.sh", memory="2GB")
    """

    def __init__(self, pool: Pool | None = None, **values: Any) -> None:
        self._pool = pool or Pool()
        self.jobs: JobSet | None = None
        first = SubmitForm.from_dict(values)
        self.fields = {
            name: ipywidgets.Text(getattr(first, name), description=label, placeholder=example)
            for name, (label, example) in _LABELS.items()
        }
        names = [
            ("automatic", ""),
            *((w.schedd.name, w.schedd.name) for w in self._pool.watchers()),
        ]
        self.fields |= {
            "schedd": ipywidgets.Dropdown(options=names, value=first.schedd, description="Schedd"),
            "items": ipywidgets.Textarea(
                first.items, description="Items", placeholder="a line for each job: $(item)"
            ),
            "header": ipywidgets.Checkbox(first.header, description="The first line has names"),
            "own_folders": ipywidgets.Checkbox(
                first.own_folders,
                description="Give each job a folder of its own",
                indent=False,
            ),
            "send_environment": ipywidgets.Checkbox(
                first.send_environment, description="Send my Python and its packages", indent=False
            ),
        }
        if tickets.ticket(self._pool.settings).state != "no_kerberos":
            self.fields |= {
                name: ipywidgets.Checkbox(getattr(first, name), description=label)
                for name, label in _SWITCHES.items()
            }
        for found in credentials_status(self._pool.settings):
            name = _FILE_CREDENTIALS.get(found.kind)
            if name and (found.state != "none" or getattr(first, name)):
                label = f"Send my {found.name}"
                self.fields[name] = ipywidgets.Checkbox(getattr(first, name), description=label)
        self.button = ipywidgets.Button(description="Submit", button_style="primary")
        self._message, self._result = ipywidgets.HTML(), ipywidgets.VBox()
        layout = ipywidgets.Layout(grid_template_columns="repeat(auto-fill, 320px)")
        grid = ipywidgets.GridBox(list(self.fields.values()), layout=layout)
        super().__init__([grid, self._message, self.button, self._result])
        for field in self.fields.values():
            field.observe(self._preview, "value")
        self.button.on_click(self._submit)
        self._preview()

    def close(self) -> None:
        """Close the form, and the live view of its last submit. The jobs go on."""
        for child in self.children:
            for widget in (*getattr(child, "children", ()), child):
                widget.close()
        super().close()

    def _form(self) -> SubmitForm:
        return SubmitForm(**{name: field.value for name, field in self.fields.items()})

    def _preview(self, change: object = None) -> None:
        try:
            shown = self._form().preview(Path.cwd(), self._pool.site)
            fit = self._form().fit(self._pool.recent_slots())["text"]
            findings = self._pool.check_form(self._form())
        except CondorError as error:
            self._message.value, self.button.disabled = static_view.paragraphs([error]), True
            return
        text = html.escape(shown["description"])
        notes = static_view.paragraphs([*findings, fit])
        self._message.value = f'<pre style="line-height: 1.4">{text}</pre>{notes}'
        self.button.description = f"Submit {count_of(shown['jobs'], 'job')}"
        self.button.disabled = any(each.error for each in findings)

    def _submit(self, button: object) -> None:
        try:
            self.jobs = self._pool.submit_form(self._form())
        except CondorError as error:
            self._message.value = static_view.paragraphs([error])
            return
        if self.jobs.warnings:
            self._message.value = static_view.paragraphs(self.jobs.warnings)
        for earlier in self._result.children:
            earlier.close()
        self._result.children = [JobView(self.jobs)]
