"""Kernels in slots on a real Jupyter server. The guest cannot import this file."""

from pathlib import Path

from support import Server, eventually


def jupyter():
    return Server("jupyter_server", Path.cwd(), "--ZMQChannelsWebsocketConnection.limit_rate=0")


def open_notebook(server, profile="htcondor", path="a.ipynb"):
    """The ids of its session and its kernel."""
    notebook = {"path": path, "name": "a", "type": "notebook", "kernel": {"name": profile}}
    eventually(lambda: profile in server.request("api/kernelspecs")[1]["kernelspecs"])
    status, session = server.request("api/sessions", "POST", notebook)
    assert status == 201, session
    eventually(lambda: server.get("kernels")["kernels"][0]["notebook"] == path)
    return session["id"], session["kernel"]["id"]
