import contextlib

import pytest
from jupyter_client.manager import KernelManager

from jupyter_condor.kernels import profiles


class Kernel:
    def __init__(self, manager):
        self.manager = manager
        self.client = manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(timeout=90)

    @property
    def job(self):
        return self.manager.provisioner.job

    def run(self, code, **options):
        """What the cell printed, or its error as "name: text"."""
        printed = []
        reply = self.client.execute_interactive(
            code,
            timeout=90,
            output_hook=lambda message: printed.append(message["content"].get("text", "")),
            **options,
        )["content"]
        failed = reply["status"] != "ok"
        return f"{reply['ename']}: {reply['evalue']}" if failed else "".join(printed).strip()

    def next_message(self, kind):
        while (message := self.client.get_iopub_msg(timeout=90))["msg_type"] != kind:
            pass
        return message["content"]

    def reply_to(self, request):
        while (reply := self.client.get_shell_msg(timeout=90))["parent_header"][
            "msg_id"
        ] != request:
            pass
        return reply["content"]

    def close(self):
        self.client.stop_channels()
        if self.manager.has_kernel:
            self.manager.shutdown_kernel()


@pytest.fixture
def start_kernel(pool):
    with contextlib.ExitStack() as undo:

        def start(on=pool, image="none", **choices):
            profiles.add("slot", profiles.make_profile(on, memory="512MB", image=image, **choices))
            manager = KernelManager(kernel_name="slot")
            manager.start_kernel()
            kernel = Kernel(manager)
            undo.callback(kernel.close)
            return kernel

        yield start
