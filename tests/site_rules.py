"""The rules that the test site can switch on, as HTCondor config and as a site profile."""

import time
from dataclasses import dataclass

TIME_REASON = "Job ran for longer than the site allows"
ACCOUNT_REASON = "Every job must name its accounting_group"
SIGN_IN_ADDRESS = "https://login.site.test/device?code=ABC-123"
DISK_REASON = "Every job must set request_disk"


@dataclass(frozen=True)
class Rules:
    default_time: int = 0  # Seconds. A job with +MaxRuntime gets more, up to `max_time`.
    max_time: int = 86400
    grace: int = 0  # A job is removed only that long after its time, as at a busy site.
    needs_account: bool = False
    needs_proxy: bool = False
    needs_units_and_disk: bool = False
    no_history: bool = False
    history_records: int = 0
    no_chirp: bool = False
    no_late_materialization: bool = False
    draining_schedd: bool = False  # A second access point, which starts no jobs.
    foreign_schedd: bool = False  # A second access point, which is for other people.
    wrapper: bool = False  # The condor_submit on PATH adds +ViaWrapper.
    sign_in: bool = False  # A job that needs a token waits until the file ~/signed-in exists.
    no_storer: bool = False  # With `sign_in`, the credd then gives the address of its own page.
    access_point_config: str = ""
    node_config: str = ""
    user_config: str = ""

    def for_access_point(self):
        lines, required = [self.access_point_config], {}
        if self.default_time:
            lines += [
                f"SITE_TIME = min({{MaxRuntime ?: {self.default_time}, {self.max_time}}})",
                "SYSTEM_PERIODIC_REMOVE = JobStatus == 2 && JobUniverse == 5 && "
                f"time() - EnteredCurrentStatus > $(SITE_TIME) + {self.grace}",
                f'SYSTEM_PERIODIC_REMOVE_REASON = strcat("{TIME_REASON}: ", $(SITE_TIME), " s")',
                "PERIODIC_EXPR_INTERVAL = 1",
            ]
        if self.needs_account:
            required["Account"] = ("AcctGroup isnt undefined || JobUniverse == 7", ACCOUNT_REASON)
        if self.needs_proxy:
            has_one = "x509userproxysubject isnt undefined || JobUniverse == 7"
            required["Proxy"] = (has_one, "Every job must have a proxy")
        if self.needs_units_and_disk:
            required["Disk"] = ("RequestDisk isnt undefined || JobUniverse == 7", DISK_REASON)
        lines.append(f"SUBMIT_REQUIREMENT_NAMES = {' '.join(required)}")
        for name, (expression, reason) in required.items():
            lines.append(f"SUBMIT_REQUIREMENT_{name} = {expression}")
            lines.append(f'SUBMIT_REQUIREMENT_{name}_REASON = "{reason}"')
        if self.sign_in:
            lines += ["DAEMON_LIST = $(DAEMON_LIST) CREDD", "CREDD_ARGS = -f"]
            lines.append("SEC_CREDENTIAL_DIRECTORY_OAUTH = $(LOCAL_DIR)/credentials")
            lines.append("TRUST_CREDENTIAL_DIRECTORY = true")
        if self.no_history:
            lines.append("HISTORY =")
        if self.history_records:
            lines += ["HISTORY = $(SPOOL)/large-history", "MAX_HISTORY_LOG = 10000000000"]
        lines.append(f"SCHEDD_ALLOW_LATE_MATERIALIZE = {not self.no_late_materialization}")
        return "\n".join([*lines, ""])

    def for_second_access_point(self):
        if self.foreign_schedd:
            return (
                'SCHEDD.ALLOW_READ = condor@*\nSiteGroup = "others"\nSCHEDD_ATTRS = SiteGroup\n'
                "SCHEDD.ALLOW_WRITE = condor@*\nSCHEDD.ALLOW_DAEMON = condor@*\n"
                "SCHEDD.ALLOW_ADMINISTRATOR = condor@*\nSCHEDD.ALLOW_NEGOTIATOR = condor@*\n"
            )
        return "MAX_JOBS_RUNNING = 0\nSiteDraining = true\nSCHEDD_ATTRS = SiteDraining\n"

    def for_nodes(self):
        return f"ENABLE_CHIRP = {not self.no_chirp}\n{self.node_config}\n"

    def for_user(self):
        strict = "SUBMIT_REQUEST_MISSING_UNITS = error\nJOB_DEFAULT_REQUESTDISK = undefined\n"
        strict += "JOB_DEFAULT_REQUESTMEMORY = 128MB\n"  # HTCondor 25's own default has no unit.
        return f"{strict * self.needs_units_and_disk}{self.user_config}\n"

    def profile(self):
        """What the site's admin would write."""
        text = 'version = 1\ntitle = "The test site"\n'
        if self.default_time:
            text += '[time]\nkey = "+MaxRuntime"\n'
            text += f'default = "{self.default_time}s"\nmax = "{self.max_time}s"\n'
        if self.needs_account:
            text += '[account]\nkey = "accounting_group"\nrequired = true\n'
            text += 'help = "It is the group that pays for your jobs."\n'
        if self.draining_schedd or self.foreign_schedd:
            text += "[schedds]\nconstraint = 'SiteGroup isnt \"others\"'\n"
            text += 'submit_constraint = "SiteDraining isnt true"\n'
        return text


def write_history(path, record, count, seconds=3 * 86400):
    """`count` copies of a real record, as jobs of other users that ended in the last `seconds`."""
    ours = ("ClusterId", "ProcId", "Owner", "User", "CompletionDate", "EnteredCurrentStatus", "***")
    rest = "".join(f"{line}\n" for line in record.splitlines() if line.split()[0] not in ours)
    now = int(time.time())
    with path.open("w") as file:
        for n in range(count):
            cluster, proc, owner = 1_000_000 + n // 100, n % 100, f'"user{n // 100 % 50}"'
            ended = now - (count - n) * seconds // count
            file.write(
                f"{rest}ClusterId = {cluster}\nProcId = {proc}\nOwner = {owner}\n"
                f"CompletionDate = {ended}\nEnteredCurrentStatus = {ended}\n*** Offset = 0 "
                f"ClusterId = {cluster} ProcId = {proc} Owner = {owner} CompletionDate = {ended}\n"
            )
