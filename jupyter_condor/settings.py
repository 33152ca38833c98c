"""Settings, read from Jupyter's config folders."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jupyter_core.paths import jupyter_config_dir, jupyter_config_path
from traitlets import Bool, Dict, Enum, Float, Int, List, TraitError, Unicode
from traitlets.config import Config, Configurable
from traitlets.config.loader import JSONFileConfigLoader, PyFileConfigLoader

from .errors import BadConfig
from .paths import write_private

_FILES = ("jupyter_config", "jupyter_condor_config")
_STORED = "jupyter_condor_config.json"


class CondorSettings(Configurable):
    """Set as `c.CondorSettings.<name>` in `jupyter_condor_config.py` or `.json`."""

    site = Unicode(
        help="The site's profile: a name, or the path of a file. Default: the one for this pool."
    ).tag(config=True)
    ssh = Unicode(
        help="The access point to log in to, as you would give it to ssh. Default: use no ssh."
    ).tag(config=True)
    ssh_options = List(Unicode(), help="More words for the ssh program, such as -p 2222.").tag(
        config=True
    )
    ssh_folder = Unicode(
        "~", help="The folder on the access point in which our folder .jupyter-condor is made."
    ).tag(config=True)
    node_platform = Enum(
        ["", "linux-x86_64", "linux-aarch64", "linux-ppc64le"],
        "",
        help="The platform that an environment is built for. Default: the access point's.",
    ).tag(config=True)
    collectors = List(
        Unicode(), help="The collector of each pool to use. Default: HTCondor's COLLECTOR_HOST."
    ).tag(config=True)
    schedds = List(
        Unicode(), help="Use only these schedds. Default: all that the collectors list."
    ).tag(config=True)
    default_schedd = Unicode(help="The schedd for submits that name none.").tag(config=True)
    shared_with_access_point = List(
        Unicode(),
        None,
        allow_none=True,
        help="The folders that a schedd on another machine sees at the same path. "
        "Default: those of the site's profile, or else it is found out.",
    ).tag(config=True)
    shared_with_nodes = List(
        Unicode(),
        None,
        allow_none=True,
        help="The folders that the execute nodes see at the same path. "
        "Default: those of the site's profile, or else it is told from FILESYSTEM_DOMAIN.",
    ).tag(config=True)
    submit_defaults = Dict(
        key_trait=Unicode(), help="Submit keys for every job and kernel that does not set them."
    ).tag(config=True)
    check_submits = Bool(True, help="Look for mistakes before jobs are queued.").tag(config=True)
    late_materialization = Int(
        5000,
        min=0,
        help="A submit of this many jobs or more uses late materialization. 0 turns it off.",
    ).tag(config=True)
    map_jobs = Int(
        200, min=1, help="The largest number of jobs for a map that sets no chunksize."
    ).tag(config=True)
    history_records = Int(
        5000,
        min=100,
        help="About how many of a schedd's newest history records a listing searches. "
        "For a job that you submitted, twenty times as many are searched.",
    ).tag(config=True)
    query_timeout = Float(10, min=0.1, help="Seconds to wait for a daemon to answer.").tag(
        config=True
    )
    submit_timeout = Float(
        300, min=0.1, help="Seconds that a submit or a file transfer may take."
    ).tag(config=True)
    refresh_interval = Float(
        60, min=0.1, help="Seconds between routine queries to a site's schedd."
    ).tag(config=True)
    allow_old_fs_authentication = Bool(
        False,
        help="Let FS authentication work with daemons that predate its channel binding. "
        "This turns off a security check in the client.",
    ).tag(config=True)

    exclude_packages = List(
        Unicode(), help="Packages that are never sent to the nodes. Patterns may use *."
    ).tag(config=True)
    environment_cache = Unicode(
        help="The folder for the environments that are sent. Default: one in your home."
    ).tag(config=True)
    environment_cache_size = Int(
        5120, min=0, help="MB beyond which the oldest layers that nothing needs are deleted."
    ).tag(config=True)

    keep_spooled_environment = Float(
        7,
        min=0,
        help="Days for which a schedd keeps a spooled environment after its last use. "
        "With 0, it is spooled with every job.",
    ).tag(config=True)
    large_input_folder = Unicode(
        help="A folder for very large layers, which jobs read from `large_input_url`. "
        "Default: that of the site's profile."
    ).tag(config=True)
    large_input_url = Unicode(
        help="The address of `large_input_folder`, such as osdf:///ospool/ap40/data/ada."
    ).tag(config=True)

    on_batch_command = List(
        Unicode(), help="A command that the daemon runs when a batch finishes or is held."
    ).tag(config=True)

    kerberos_cache = Unicode(help="The credential cache to use. Default: Kerberos's own.").tag(
        config=True
    )
    kerberos_principal = Unicode(help="The principal to sign in as. Default: the last one.").tag(
        config=True
    )
    kerberos_keytab = Unicode(
        help="A keytab with which a server signs in by itself when the ticket cannot be renewed."
    ).tag(config=True)
    forward_ticket = Bool(
        False, help="Give the ticket to jobs and kernels that do not say otherwise."
    ).tag(config=True)
    forward_credentials = List(
        Enum(["kerberos", "x509", "token"]),
        help="The credentials for jobs and kernels that do not say otherwise: kerberos, x509 or "
        "token.",
    ).tag(config=True)
    token_command = List(
        Unicode(), help="A command that prints or stores a new bearer token, such as htgettoken."
    ).tag(config=True)
    trusted_domains = List(
        Unicode(),
        help="The UID_DOMAIN of each node that may get a ticket, such as example.org or "
        "*.example.org. Default: the submit host's.",
    ).tag(config=True)
    ticket_interval = Float(
        60, min=0.1, help="Seconds between checks of credentials, here and in slots."
    ).tag(config=True)
    after_ticket_command = List(
        Unicode(), help="A command to run in the slot after each refresh, such as aklog."
    ).tag(config=True)
    reboot_safe = Bool(
        None,
        allow_none=True,
        help="Submit jobs so that they outlive a reboot. Default: if their folder needs a ticket.",
    ).tag(config=True)
    reboot_lease = Int(
        86400, min=60, help="Seconds for which a reboot-safe job waits for the submit host."
    ).tag(config=True)
    release_when_folder_opens = Bool(
        False, help="Release jobs that were held because their folder was closed, once it opens."
    ).tag(config=True)

    personal_cpus = Int(
        0, min=0, help="CPUs that the personal pool offers. Default: this machine's, at least 8."
    ).tag(config=True)
    personal_config = Unicode(help="More HTCondor config lines for the personal pool.").tag(
        config=True
    )
    personal_cgroup = Unicode(
        "auto",
        help="The cgroup v2 folder that is delegated to the personal pool. "
        "`auto` asks the systemd user session for one, and `none` uses the watchdog.",
    ).tag(config=True)
    tarball_url = Unicode(
        "https://htcss-downloads.chtc.wisc.edu/tarball/25.0/current",
        help="The folder of HTCondor's release tarballs, or a mirror of it.",
    ).tag(config=True)

    kernel_env_keep = List(
        Unicode(),
        ["LANG", "LC_*", "TZ", "JPY_SESSION_NAME"],
        help="Variables of the Jupyter server that kernels get. Patterns may use *.",
    ).tag(config=True)
    kernel_address = Unicode(
        help="The address that slots connect to. Default: the one that faces the pool."
    ).tag(config=True)
    kernel_grace = Float(
        600, min=1, help="Seconds that a kernel keeps its slot while it cannot reach Jupyter."
    ).tag(config=True)
    kernel_idle_limit = Float(
        12 * 3600, min=0, help="Seconds that an unused kernel keeps its slot. 0 means no limit."
    ).tag(config=True)
    kernel_folder_limit = Int(
        100, min=0, help="MB of the notebook's folder that go to a node that does not share it."
    ).tag(config=True)
    kernel_variables_limit = Int(
        4096, min=0, help="MB of a kernel's variables that are saved for a new slot. 0 saves none."
    ).tag(config=True)
    kernel_buffer = Int(
        64, min=1, help="MB of output that a slot keeps while Jupyter is unreachable or slow."
    ).tag(config=True)
    kernel_ports = Unicode(
        # Below Linux's ephemeral ports, because a restarted server needs the same port again.
        "20000-29999",
        help="The ports that slots connect to, one for each kernel.",
    ).tag(config=True)
    kernel_transport = Enum(
        ["auto", "dial", "ssh"],
        "auto",
        help="How a slot reaches Jupyter. `auto` tries TCP, then a condor_ssh_to_job pipe.",
    ).tag(config=True)
    kernel_image_attribute = Unicode(
        help="The job attribute from which the site's SINGULARITY_JOB takes the image, such as "
        "SingularityImage. Default: use the container universe."
    ).tag(config=True)
    kernel_profiles = Dict(
        key_trait=Unicode(),
        value_trait=Dict(),
        default_value={"htcondor": {"display_name": "Python (HTCondor)"}},
        help="Kernels that every Jupyter server offers: names, with the choices of `kernel add`.",
    ).tag(config=True)

    @property
    def forwarded_by_default(self) -> set[str]:
        return {*self.forward_credentials, *["kerberos"] * self.forward_ticket}


def load_settings(overrides: Mapping[str, Any] | None = None) -> CondorSettings:
    """The settings of the config files, with those of a running application on top."""
    config = Config()
    for folder in reversed(jupyter_config_path()):
        for name in _FILES:
            config.merge(_read(PyFileConfigLoader(f"{name}.py", folder)))
            config.merge(_read(JSONFileConfigLoader(f"{name}.json", folder)))
    config.merge(Config(overrides or {}))
    try:
        return CondorSettings(config=config)
    except TraitError as error:
        raise BadConfig(str(error), "Correct it in jupyter_condor_config.py or .json.") from error


def changed(settings: CondorSettings, **values: object) -> CondorSettings:
    """A copy with other values."""
    same = {name: getattr(settings, name) for name in settings.trait_names(config=True)}
    return CondorSettings(config=settings.config, **same | values)


def store(name: str, value: object) -> Path:
    """Set a setting for all programs that start from now on. Returns the file that was changed."""
    load_settings()  # A damaged file must not be overwritten.
    file = Path(jupyter_config_dir(), _STORED).resolve()
    try:
        stored = json.loads(file.read_bytes()) if file.exists() else {}
        stored.setdefault("CondorSettings", {})[name] = value
        file.parent.mkdir(parents=True, exist_ok=True)
        write_private(file, json.dumps(stored, indent=2) + "\n")
    except OSError as error:
        raise BadConfig(
            f"Cannot write {file}: {error.strerror}.", "Correct that folder's permissions."
        ) from error
    return file


def stored_at() -> int:
    """A value that changes when `store` is called, by any process."""
    file = Path(jupyter_config_dir(), _STORED)
    return file.stat().st_mtime_ns if file.exists() else 0


def _read(loader: PyFileConfigLoader | JSONFileConfigLoader) -> Config:
    try:
        return loader.load_config()
    except Exception as error:  # A config file is a program, and can raise anything.
        if not loader.full_filename:
            return Config()
        raise BadConfig(
            f"Cannot read {loader.full_filename}: {error}.", "Correct the file or move it away."
        ) from error
