"""The public names, flags and routes. `python tests/surface.py` prints tests/surface.txt anew."""

import dataclasses
import inspect

import click

import jupyter_condor as jc
from jupyter_condor import widgets
from jupyter_condor.cli.main import cli
from jupyter_condor.notebook.magics import CondorMagics
from jupyter_condor.server import handlers, routes
from jupyter_condor.settings import CondorSettings

# What the manual promises. Their other attributes serve our own layers.
MEMBERS = {
    "Pool": "batches check close dask delete_run dry_run executor forward_credentials "
    "forward_ticket history job jobs "
    "load map pipeline pipelines report rerun resume_dag run_cell run_notebook runs schedds "
    "select slots submit submit_dag",
    "JobSet": "counts edit explain fetch fix hold ids infos refresh release remove report rerun "
    "to_pandas wait",
    "BatchReport": "better_requests forget_requests to_dict use_better_requests",
    "Job": "ad dag edit exit_code explain files fix follow hold info read refresh release remove "
    "status stderr stdout timeline wait",
    "Run": "as_completed cancel delete done failures input jobs output reduce rerun results "
    "retry status to_pandas wait",
    "Pipeline": "call cancel delete map notebook retry status submit wait",
    "PersonalPool": "install running start status stop",
}


def signature(function):
    if not callable(function):
        return ""
    given = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in given.parameters.values() if p.name != "self"]
    plain = [
        p.replace(default=p.default.__name__)
        if callable(p.default) and p.default is not p.empty
        else p
        for p in bare
    ]
    return str(inspect.Signature(plain))


def python():
    for name in jc.__all__:
        value = getattr(jc, name)
        if isinstance(value, type) and issubclass(value, jc.CondorError):
            yield f"jc.{name}({value.__base__.__name__}) {value.code}"
        elif dataclasses.is_dataclass(value):
            yield f"jc.{name} {' '.join(field.name for field in dataclasses.fields(value))}"
        else:
            built = name in ("Pool", "PersonalPool") or inspect.isfunction(value)
            yield f"jc.{name}{signature(value) if built else ''}"
        for member in MEMBERS.get(name, "").split():
            yield f"jc.{name}.{member}{signature(getattr(value, member))}"
    yield from (f"widgets.{name}" for name in widgets.__all__)


def commands(command=cli, words="jupyter-condor"):
    flags = [flag for each in command.params for flag in (*each.opts, *each.secondary_opts)]
    yield " ".join([words, *(f if f.startswith("-") else f.upper() for f in flags)])
    for name, inner in sorted(command.commands.items()) if isinstance(command, click.Group) else ():
        yield from commands(inner, f"{words} {name}")


def magics():
    for kind, mark in (("line", "%"), ("cell", "%%")):
        for name in sorted(CondorMagics.magics[kind]):
            actions = getattr(CondorMagics, name).parser._actions
            flags = [
                flag for each in actions for flag in each.option_strings or [each.dest.upper()]
            ]
            yield " ".join([mark + name, *flags])


def rest():
    for path, methods in (routes.ROUTES | routes.KERNEL_ROUTES).items():
        yield from (f"{method} {path}" for method in methods)
    yield f"WS {handlers.STREAM}"


def settings():
    return [f"setting {name}" for name in sorted(CondorSettings.class_trait_names(config=True))]


def lines():
    return [*python(), *commands(), *magics(), *rest(), *settings()]


if __name__ == "__main__":
    print(*lines(), sep="\n")
