"""Who has the ticket after a `forget`, as the KDC itself sees it."""

from pathlib import Path

import jupyter_condor as jc
from jupyter_condor.credentials import tickets
from kernel_server import jupyter, open_notebook
from kernel_support import Page
from realm import PASSWORD
from support import cli, eventually, noting_python, script, tool


def kvno(realm):
    """A line of sh that prints whether the KDC takes its caller's ticket."""
    ask = f"KRB5_CONFIG='{realm.env['KRB5_CONFIG']}' kvno host/localhost >/dev/null 2>&1"
    return f"{ask} && echo works || echo refused"


def test_a_forgotten_ticket_goes_though_another_principal_signs_in_at_once(
    realm, pool, configure, start_kernel
):
    def both():
        return kernel.run(f"!{kvno(realm)}"), Path("job").read_text().strip()

    realm.kinit("-f")
    Path("job").touch()
    loop = f'while :; do ({kvno(realm)}) > "$1.new"; mv "$1.new" "$1"; sleep 0.2; done'
    keys = {"executable": script("job.sh", loop), "arguments": [Path("job").absolute()]}
    configure(ticket_interval=1)
    jc.Pool().submit(keys, forward_ticket=True)
    configure(ticket_interval=3600)  # A kernel must not wait for that.
    kernel = start_kernel(forward_ticket=True, python=noting_python(f"({kvno(realm)})"))
    eventually(lambda: both() == ("works", "works"))
    assert Path("starts").read_text() == "works\n"  # The ticket came before the kernel.

    tickets.forget()
    tickets.login("bob", PASSWORD)
    eventually(lambda: both() == ("refused", "refused"))
    assert "has no ticket" in kernel.slot.status()["ticket"]

    tickets.login("ada", PASSWORD)
    eventually(lambda: both() == ("works", "works"))

    tickets.login("bob", PASSWORD)  # The earlier `forget` no longer counts.
    eventually(lambda: "no longer refreshed" in kernel.slot.status()["ticket"])
    assert both() == ("works", "works")


def test_forget_while_jupyter_is_down_and_a_restart_with_no_ticket(realm, pool):
    def run(code):
        with Page(server, kernel) as page:
            return page.run(code).strip()

    def row():
        (only,) = server.get("kernels")["kernels"]
        return only

    def restart():
        assert server.request(f"api/kernels/{kernel}/restart", "POST", {})[0] == 200

    realm.kinit("-f")
    cli("kernel", "add", "slot", "--image=none", "--forward-ticket")
    with jupyter() as server:
        _, kernel = open_notebook(server, "slot")
        assert run(f"!{kvno(realm)}") == "works"
    assert "keeps its ticket until its Jupyter server" in cli("ticket", "forget").stderr
    with jupyter() as server:
        eventually(lambda: run(f"!{kvno(realm)}") == "refused")
        assert "has no ticket" in row()["ticket"]

        tool(pool, "condor_rm", row()["job_id"].partition("#")[2])
        eventually(lambda: row()["state"] == "ended")
        restart()
        for output in (run("1"), row()["summary"]):
            assert "No ticket" in output
            assert "Sign in with" in output
        assert row()["problem"] == "no_ticket"

        realm.kinit("-f")
        restart()
        assert (run(f"!{kvno(realm)}"), row()["problem"]) == ("works", None)
        server.api(f"kernels/{kernel}", "DELETE")
