"""Clients of kernels, for tests."""

import contextlib
import json
import time
import uuid

from jupyter_client.manager import KernelManager

from jupyter_condor.kernels import kernelspecs, profiles

TIMEOUT = 90
_SILENCE = 240


class Kernel:
    def __init__(self, manager):
        self.manager = manager
        self.client = manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(timeout=TIMEOUT)

    @property
    def job(self):
        return self.manager.provisioner.job

    @property
    def slot(self):
        return self.manager.provisioner.slot

    def restart(self, now=False):
        self.manager.restart_kernel(now=now)
        self.client.wait_for_ready(timeout=TIMEOUT)

    def run(self, code, **options):
        """What the cell printed, or its error as "name: text"."""
        printed = []
        reply = self.client.execute_interactive(
            code,
            timeout=TIMEOUT,
            output_hook=lambda message: printed.append(message["content"].get("text", "")),
            **options,
        )["content"]
        failed = reply["status"] != "ok"
        return f"{reply['ename']}: {reply['evalue']}" if failed else "".join(printed).strip()

    def next_message(self, kind):
        while (message := self.client.get_iopub_msg(timeout=TIMEOUT))["msg_type"] != kind:
            pass
        return message["content"]

    def reply_to(self, request):
        while (reply := self.client.get_shell_msg(timeout=TIMEOUT))["parent_header"][
            "msg_id"
        ] != request:
            pass
        return reply["content"]

    def shut_down(self, now=False):
        self.client.stop_channels()
        if self.manager.has_kernel:
            self.manager.shutdown_kernel(now=now)

    def close(self):
        """For cleaning up. It kills the kernel, which saves a second."""
        self.shut_down(now=True)


def start(pool, image="none", memory="512MB", kernel=None, **choices):
    profile = profiles.make_profile(pool, memory=memory, image=image, **choices)
    kernelspecs.add("slot", profile, kernel=kernel)
    manager = KernelManager(kernel_name="slot")
    manager.start_kernel()
    return Kernel(manager)


class Page(contextlib.AbstractContextManager):
    """A kernel's websocket on a Jupyter server, used as a page does."""

    def __init__(self, server, kernel):
        import websocket  # The guest, which imports this file too, lacks it.

        url = f"{server.url.replace('http', 'ws', 1)}api/kernels/{kernel}/channels?session_id=page"
        header = {"Authorization": f"token {server.token}"}
        self.socket = websocket.create_connection(url, timeout=TIMEOUT, header=header)
        self.send("kernel_info_request")

    def __exit__(self, *error):
        self.socket.close(timeout=0)

    def send(self, kind, **content):
        header = {"msg_id": uuid.uuid4().hex, "msg_type": kind, "session": "page", "version": "5.3"}
        empty = {"parent_header": {}, "metadata": {}}
        self.socket.send(
            json.dumps({"header": header, "content": content, "channel": "shell"} | empty)
        )
        return header["msg_id"]

    def execute(self, code):
        return self.send("execute_request", code=code, silent=False)

    def run(self, code, may_die=False):
        return self.output_of(self.execute(code), may_die=may_die)

    def _receive(self):
        """The server's pings would keep the socket's own timeout from ever coming."""
        import websocket

        deadline = time.monotonic() + _SILENCE
        while time.monotonic() < deadline:
            kind, data = self.socket.recv_data(control_frame=True)
            if kind != websocket.ABNF.OPCODE_PING:
                return json.loads(data)
        raise TimeoutError(f"The kernel has sent nothing for {_SILENCE} s.")

    def output_of(self, cell, until=None, may_die=False):
        """A cell whose kernel dies gets no reply. Jupyter only says that it restarts the kernel."""
        text = ""
        while not (until and until in text):
            message = self._receive()
            if may_die and message["content"].get("execution_state") == "restarting":
                break
            if message["parent_header"].get("msg_id") == cell:
                text += message["content"].get("text") or message["content"].get("evalue", "")
                if message["content"].get("execution_state") == "idle":
                    break
        return text
