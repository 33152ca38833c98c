"""How long the personal pool takes to start, a short job to end, and a change to reach a viewer."""

from __future__ import annotations

import contextlib
import json
import os
import statistics
import tempfile
import time
from pathlib import Path

import websocket
from large_queue import jupyter_server, timed

import jupyter_condor as jc


def row(what: str, seconds: list[float]) -> None:
    print(
        f"| {what} | {statistics.median(seconds):.2f} s | {max(seconds):.2f} s | {len(seconds)} |"
    )


def restart(own: jc.PersonalPool) -> float:
    own.stop()
    return timed(own.start)


def short_job(pool: jc.Pool, pause: float) -> float:
    time.sleep(pause)
    return timed(lambda: pool.submit({"executable": "/bin/true"}).wait())


def changes(pool: jc.Pool, config: Path) -> list[float]:
    """From the call of hold or release here, to its message on another process's stream."""
    job, seconds = pool.submit({"executable": "/bin/true", "requirements": "false"})[0], []
    with jupyter_server(config) as server:
        server.api("jobs")
        url = f"ws://127.0.0.1:{server.port}/condor/api/v1/stream"
        stream = websocket.create_connection(url, header={"Authorization": f"token {server.token}"})
        stream.recv()
        for action, status in [(job.hold, "held"), (job.release, "idle")] * 10:
            started = time.perf_counter()
            action()
            while status not in [
                row["status"] for row in json.loads(stream.recv()).get("jobs", [])
            ]:
                pass
            seconds.append(time.perf_counter() - started)
            time.sleep(0.23)
    return seconds


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ |= {"JUPYTER_CONDOR_HOME": f"{folder}/state", "JUPYTER_CONFIG_DIR": folder}
        os.environ.pop("JUPYTER_CONDOR_POOL", None)
        own = jc.PersonalPool()
        own.start()
        try:
            print("| | Median | Slowest | Runs |\n|---|---|---|---|")
            row("The personal pool starts", [restart(own) for _ in range(5)])
            pool = jc.Pool(personal=True)
            pauses = [0, 0.5, 1, 2, 3, 4, 5, 6, 7, 8]
            row(
                "`/bin/true`, from submit to the end of `wait`",
                [short_job(pool, p) for p in pauses],
            )
            Path("site").write_text(f"include : {own.config_file}\n")
            row("A hold or release reaches a viewer", changes(pool, Path("site").absolute()))
        finally:
            own.stop()


if __name__ == "__main__":
    main()
