"""Jupyter's setting `transport_encryption`, which asks for CurveZMQ on a kernel's sockets."""

import json
import os
import signal
from pathlib import Path

import pytest
import zmq
from jupyter_client.manager import KernelManager
from zmq.utils.monitor import recv_monitor_message

from jupyter_condor.kernels import kernelspecs, profiles, records
from kernel_server import open_notebook
from kernel_support import TIMEOUT, Kernel, Page
from support import Server, cli, eventually

CHANNELS = {"shell": zmq.DEALER, "control": zmq.DEALER, "stdin": zmq.DEALER}
CHANNELS |= {"iopub": zmq.SUB, "hb": zmq.REQ}


def jupyter(policy):
    others = ("jupyterlab", "jupyter_lsp", "notebook_shim")
    flags = [f"--ServerApp.jpserver_extensions={name}=False" for name in others]
    flags += [f"--MappingKernelManager.transport_encryption={policy}"]
    return Server("jupyter_server", Path.cwd(), *flags)


def connection_of(kernel):
    return json.loads(Path(os.environ["JUPYTER_RUNTIME_DIR"], f"kernel-{kernel}.json").read_text())


def open_to_plain_clients(connection):
    """The channels on which a client with no key completes ZeroMQ's handshake."""
    accepted = set()
    outcomes = zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED
    with zmq.Context() as context:
        for name, kind in CHANNELS.items():
            with context.socket(kind) as client, client.get_monitor_socket(outcomes) as monitor:
                client.linger, monitor.rcvtimeo = 0, TIMEOUT * 1000
                client.connect(f"ipc://{connection['ip']}-{connection[f'{name}_port']}")
                if recv_monitor_message(monitor)["event"] != zmq.EVENT_DISCONNECTED:
                    accepted.add(name)
                client.disable_monitor()
    return accepted


def remove_the_declaration(file):
    """Earlier releases wrote kernelspecs without it."""
    spec = json.loads(file.read_text())
    del spec["metadata"]["supported_encryption"]
    file.write_text(json.dumps(spec))


@pytest.mark.parametrize("policy", ["disabled", "auto"])
def test_the_sockets_are_encrypted_if_jupyter_asks_for_it(pool, policy):
    kernelspecs.add("slot", profiles.make_profile(pool, memory="512MB", image="none"))
    manager = KernelManager(kernel_name="slot", transport_encryption=policy)
    manager.start_kernel()
    kernel = Kernel(manager)
    try:
        plain = open_to_plain_clients(manager.get_connection_info())
        assert plain == (set(CHANNELS) if policy == "disabled" else set())
        assert kernel.run("print(input())", stdin_hook=lambda _: kernel.client.input("a")) == "a"
        kernel.restart()
        assert kernel.run("print(1)") == "1"  # This client has stayed connected.
    finally:
        kernel.close()


@pytest.mark.parametrize("policy", ["required", pytest.param("auto", marks=pytest.mark.slow)])
def test_a_servers_kernel_restarts_and_is_reattached(pool, policy):
    cli("kernel", "add", "slot")
    file = Path(kernelspecs.installed()["slot"]["folder"], "kernel.json")
    with jupyter(policy) as server:
        session, kernel = open_notebook(server, "slot")
        (job,) = pool.jobs().ids
        with Page(server, kernel) as page:
            assert page.run("x = 1; print(x)") == "1\n"
            first = connection_of(kernel)
            assert server.request(f"api/kernels/{kernel}/restart", "POST", {})[0] == 200
        assert connection_of(kernel) == first  # Clients that are connected keep their keys.
        with Page(server, kernel) as page:
            assert page.run("print('x' in dir()); x = 42") == "False\n"
        assert open_to_plain_clients(first) == set()
        server.process.send_signal(signal.SIGTERM)
        server.process.wait(60)
    seen = server.log.read_text() + str(pool.job(job).ad)
    assert first["curve_secretkey"] not in seen

    remove_the_declaration(file)
    with jupyter(policy) as server:
        eventually(lambda: server.request("api/sessions")[1])
        with Page(server, kernel) as page:
            assert page.run("print(x)") == "42\n"
        assert open_to_plain_clients(connection_of(kernel)) == set()
        assert server.request(f"api/kernels/{kernel}/restart", "POST", {})[0] == 200
        with Page(server, kernel) as page:
            assert page.run("print('x' in dir())") == "False\n"
        assert pool.jobs().ids == [job]
        assert server.request(f"api/sessions/{session}", "DELETE")[0] == 204
    assert records.stored() == []


def test_a_server_that_requires_it_updates_the_profiles_of_earlier_releases(pool):
    cli("kernel", "add", "old")
    file = Path(kernelspecs.installed()["old"]["folder"], "kernel.json")
    current = json.loads(file.read_text()), file.stat().st_mode
    remove_the_declaration(file)
    with jupyter("required") as server:
        session, _ = open_notebook(server, "old")
        assert server.request(f"api/sessions/{session}", "DELETE")[0] == 204
    assert (json.loads(file.read_text()), file.stat().st_mode) == current
