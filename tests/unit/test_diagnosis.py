"""Explanations from given facts. tests/pool/test_explanations.py has a real job of each kind."""

import time
from dataclasses import replace

import pytest

import jupyter_condor as jc
from jupyter_condor.diagnosis import holds
from jupyter_condor.diagnosis.authentication import Peer
from jupyter_condor.diagnosis.capacity import capacity_for
from jupyter_condor.diagnosis.explain import explain
from jupyter_condor.diagnosis.facts import Backlog, Clause, Facts, Match
from jupyter_condor.diagnosis.failures import call_error
from jupyter_condor.diagnosis.idle import split_clauses
from jupyter_condor.doctor import nodes
from typed_files import SLOT


def job(status, **fields):
    return jc.JobInfo(jc.JobId("ap1", 1, 0), jc.Status(status), **fields)


def held(code, reason, **ad):
    return Facts(job("held", hold_code=code, hold_reason=reason, request_memory=128), ad)


def match(*clauses, slots=2, ever=0, now=0, max_memory=1000):
    return Match(slots, ever, now, max_memory, list(clauses))


def test_every_hold_code_has_a_cause():
    assert set(holds.CAUSES) == set(range(50))
    assert "hold code 777" in explain(held(777, "new")).summary
    assert "uploading" in explain(held(16, "Spooling input data files")).summary


def test_the_holds_of_a_cgroup():
    memory = explain(
        held(
            34, "Job has gone over cgroup memory limit of 128 megabytes. Peak usage: 128 megabytes."
        )
    )
    assert "asked for 128 MB of memory and needed more" in memory.summary
    assert memory.fixes[0].changes == {"request_memory": "256MB"}
    disk = explain(
        held(34, "Out of space", HoldReasonSubCode=104, RequestDisk=1 << 20, DiskUsage=3 << 20)
    )
    assert "asked for 1 GB of disk and used 3 GB" in disk.summary


@pytest.mark.parametrize(
    ("code", "subcode", "reason", "kind"),
    [
        (34, 102, "Job has gone over cgroup memory limit of 128 megabytes.", "memory"),
        (34, 0, "Docker job has gone over memory limit of 128 Mb", "memory"),
        (34, 0, "Job has exceeded request_disk (1.00 GB).", "disk"),
        (34, 104, "Job has exceeded allocated disk (1.00 GB).", "disk"),
        (21, 102, "memory usage exceeded request_memory", "memory"),
        (21, 104, "disk usage exceeded allocated disk", "disk"),
        (21, 102, "the node is closing", "policy"),
    ],
)
def test_holds_for_resources_in_htcondors_own_words(code, subcode, reason, kind):
    reason = f"Error from slot1_1@scratch-disk7: {reason}"
    why = explain(held(code, reason, HoldReasonSubCode=subcode, RequestDisk=1 << 20, DiskUsage=9))
    assert why.code == kind


def test_requirements_are_split_only_where_all_parts_must_hold():
    text = '((A =?= "&&)") && (B || C && D)) && (E ? F && G : H) && member(I, {1}) && (J) + (K)'
    assert split_clauses(text) == [
        'A =?= "&&)"',
        "B || C && D",
        "E ? F && G : H",
        "member(I, {1})",
        "(J) + (K)",
    ]


@pytest.mark.parametrize(
    ("code", "subcode", "reason", "kind", "words"),
    [
        (13, 2, "reading from file /a/b.dat: (errno 2)", "input", "/a/b.dat (no such file"),
        (12, 2, "reading from file /x/dir_7/r.h5: (errno 2)", "output", "its output file r.h5"),
        (12, 2, "writing to file /gone/r.h5: (errno 2)", "output", "/gone/r.h5 (no such file"),
        (6, 13, "Failed to execute '/a b': (errno=13)", "executable", "chmod +x '/a b'"),
        (6, 2, "Failed to execute '/a': invalid interpreter", "executable", "the #! line of /a"),
        (7, 2, "Failed to open '/nope/out' as standard output", "file", "/nope/out (no such"),
        (14, 2, "Cannot access initial working directory /w: No such", "folder", "/w (no such"),
        (0, 0, "Failed to get expiration time of proxy", "credentials", "its credentials are"),
        (1, 0, "via condor_hold (by user ada)", "by_hand", "(by user ada)"),
        (26, 0, "Too many restarts.", "policy", "stopped it (Too many restarts)."),
    ],
)
def test_a_hold_names_its_cause_and_can_be_released(code, subcode, reason, kind, words):
    why = explain(held(code, reason, HoldReasonSubCode=subcode))
    assert (why.code, words in why.summary, why.fixes) == (kind, True, [holds.RELEASE]), why
    assert reason in why.details[0]


def test_kerberos_is_mentioned_only_if_permission_is_denied():
    details = [str(explain(held(14, "", HoldReasonSubCode=errno)).details) for errno in (13, 2)]
    assert ["Kerberos" in each for each in details] == [True, False]


def test_a_time_limit_is_doubled():
    (fix,) = explain(held(46, "Too long", AllowedJobDuration=3600)).fixes
    assert (fix.label, fix.changes) == ("Allow 2 h and release it", {"AllowedJobDuration": 7200})


@pytest.mark.parametrize(
    ("used", "largest_slot", "new_request"),
    [(130, 9000, "256MB"), (404, 9000, "640MB"), (404, 600, "512MB"), (600, 600, None)],
)
def test_memory_is_raised_up_to_the_largest_slot(used, largest_slot, new_request):
    facts = held(34, f"Over its memory limit. Peak usage: {used} megabytes.")
    why = explain(replace(facts, match=match(max_memory=largest_slot)))
    assert f"used {used} MB" in why.summary
    assert next((fix.changes["request_memory"] for fix in why.fixes), None) == new_request


@pytest.mark.parametrize(
    ("found", "ad", "code", "words"),
    [
        (None, {}, "waiting", "the collector cannot be reached"),
        (None, {"JobUniverse": 7}, "waiting", "as a scheduler job"),
        (None, {"JobCoolDownExpiration": int(time.time()) + 10**6}, "waiting", "(a cool-down)"),
        (match(slots=0), {}, "never", "the pool has no slots"),
        (match(Clause("true", 2, 2, {})), {}, "never", "2 slots, whose policy (START) refuses"),
        (match(Clause("false", 0, 0, {})), {}, "never", "no slot meets false"),
        (match(Clause("HasX", 0, 0, {"HasX": []})), {}, "never", "none defines HasX"),
        (match(Clause("Os == 1", 0, 0, {"Os": ["LINUX"]})), {}, "never", "Os is 'LINUX'"),
        (match(Clause("A", 1, 1, {}), Clause("B", 1, 0, {})), {}, "never", "requirements meets B"),
        (match(ever=2), {}, "busy", "slots are busy: 2 slots could run it"),
        (match(ever=2, now=1), {}, "not_negotiated", "1 slot could run it now"),
        (match(ever=2, now=1), {"LastRejMatchReason": "no match found"}, "not_negotiated", "round"),
        (match(ever=2, now=1), {"LastRejMatchReason": "quota"}, "turn", "negotiator says: quota"),
        (match(ever=2, now=1), {"NumShadowStarts": 3}, "loop", "given a slot 3 times"),
        (None, {"ExitCode": 4, "NumJobCompletions": 3}, "loop", "exits with code 4"),
    ],
)
def test_why_a_job_is_idle(found, ad, code, words):
    why = explain(Facts(job("idle"), ad, match=found))
    assert (why.code, words in why.summary) == (code, True), why


@pytest.mark.parametrize(
    ("resource", "offered", "changes"),
    [
        ("Memory", [500, 1000], [{"request_memory": 896}]),  # A startd would round 1000 up.
        ("Cpus", [8, 4], [{"request_cpus": 8}]),
        ("GPUs", [0], []),
    ],
)
def test_a_request_is_lowered_to_what_the_largest_slot_has(resource, offered, changes):
    found = match(Clause(f"{resource} >= 9000", 0, 0, {resource: offered}))
    why = explain(Facts(job("idle"), {f"Request{resource}": 9000}, match=found))
    assert (why.code, [fix.changes for fix in why.fixes]) == ("never", changes)


def test_a_job_behind_its_owners_other_jobs_can_go_first():
    why = explain(Facts(job("idle"), {}, match=match(ever=1, now=1), backlog=Backlog(20, 3)))
    assert ("only your first 20" in why.summary, why.fixes[0].changes) == (True, {"priority": 4})


@pytest.mark.parametrize(
    ("row", "ad", "code", "words"),
    [
        (job("running", host="n1", memory_used=5, request_memory=9), {}, "running", "using 5 MB"),
        (job("completed", exit_code=0, run_seconds=7200), {}, "completed", "code 0 after 2 h"),
        (job("completed", exit_code=127), {}, "failed", "127 (a command was not found)"),
        (job("completed", exit_signal=9), {}, "failed", "signal 9 (SIGKILL)"),
        (job("removed", in_queue=False), {"RemoveReason": "by ada"}, "removed", "(by ada)"),
        (job("removed"), {}, "stopping", "still being stopped"),
        (job("removed"), {"LeaveJobInQueue": True}, "removal_stuck", "its leave_in_queue"),
        (job("removed"), {"JobUniverse": 9}, "removal_stuck", "the remote site"),
        (job("held", removal_stuck=True, hold_reason="x"), {}, "removal_stuck", "each time (x)"),
    ],
)
def test_jobs_that_run_or_have_ended(row, ad, code, words):
    why = explain(Facts(row, ad))
    assert (why.code, words in why.summary) == (code, True), why
    assert [fix.action for fix in why.fixes] == ["force_remove"] * (code == "removal_stuck")


@pytest.mark.parametrize(
    ("kind", "text", "error", "words"),
    [
        ("timeout", "3 s", jc.NoAnswer, "The schedd did not answer within 3 s"),
        ("exit", "-9", jc.Unreachable, "signal 9"),
        ("exit", "1", jc.BadConfig, "cannot use its configuration"),
        ("OSError", "SECMAN:2010:DENIED for user ada@x", jc.NotAllowed, "does not let ada@x"),
        ("OSError", "CEDAR:6001:Failed to connect", jc.Unreachable, "is down"),
        ("OSError", "AUTHENTICATE:1003", jc.NotAuthenticated, "accepts none of the methods"),
        ("OSError", "01/05/26 10:00:00 odd\nreply", jc.CondorError, "the request: odd reply"),
    ],
)
def test_a_failed_call_becomes_the_error_of_its_cause(kind, text, error, words):
    found = call_error("the schedd", Peer(), kind, text, "")
    assert (type(found), words in found.message, bool(found.hint)) == (error, True, True), found


@pytest.mark.parametrize(
    ("method", "log", "peer", "words"),
    [
        ("KERBEROS", "Ticket expired", Peer(), "your Kerberos ticket has expired"),
        ("KERBEROS", "No credentials cache found", Peer(), "you have no Kerberos ticket"),
        ("KERBEROS", "KERBEROS: Clock skew", Peer(), "Kerberos said: Clock skew"),
        ("IDTOKENS", "No token found", Peer(), "there is no token"),
        ("IDTOKENS", "", Peer(), "the token was refused"),
        ("FS", "", Peer("far", remote=True), "the daemon is on far"),
        ("FS", "", Peer(), "cannot see that folder"),
    ],
)
def test_each_method_of_authentication_has_its_cause(method, log, peer, words):
    text = f"Failed to authenticate using {method}|Failed to authenticate using SSL"
    error = call_error("the schedd", peer, "OSError", text, log)
    assert (error.methods, words in error.message) == (("SSL", method), True), error
    assert error.summary == f"Could not authenticate to the schedd. Tried: SSL, {method}."


@pytest.mark.parametrize(
    ("cpus", "container", "fits"),
    [(2, False, "now"), (3, False, "later"), (9, False, "never"), (1, True, "never")],
)
def test_whether_a_request_fits_the_slots(cpus, container, fits):
    assert capacity_for([replace(SLOT, free_cpus=2)], cpus, 1024, 0, container).fits == fits


@pytest.mark.parametrize(
    ("release", "escapes"),
    [((23, 9, 6), True), ((24, 0, 20), False), ((25, 0, 9), True), ((25, 14, 1), False)],
)
def test_which_releases_let_a_shell_escape(release, escapes):
    assert nodes._lets_shells_escape(release) == escapes


@pytest.mark.parametrize(("expires", "is_named"), [(999, True), (1001, False), (0, False)])
def test_a_failure_names_a_proxy_that_had_expired_by_then(expires, is_named):
    ad = {"x509UserProxyExpiration": expires, "CompletionDate": 1000}
    why = explain(Facts(job("completed", exit_code=1), ad))
    assert ("Its X.509 proxy had expired at" in repr(why)) == is_named
