"""The archive's entry point. Any Python 3 can run it, and report what the slot lacks."""

import importlib
import json
import os
import sys

UNFIT_SLOT = 78


def what_is_lacking(python: list) -> str:  # type: ignore[type-arg]
    if list(sys.version_info[:2]) != python:
        found, wanted = (".".join(map(str, each)) for each in (sys.version_info[:2], python))
        return "The slot's Python is " + found + ", and this cluster needs " + wanted + "."
    try:
        importlib.import_module("distributed")
    except ImportError as error:
        return "The slot's Python cannot import distributed: " + str(error) + "."
    return ""


def main() -> None:
    with open("jupyter-condor-dask.json") as file:
        config = json.load(file)
    os.unlink(file.name)  # It has the cluster's key.
    sys.path[0] = os.path.abspath(sys.path[0])
    lacking = what_is_lacking(config["python"])
    if lacking:
        sys.stderr.write(lacking + "\n")
        sys.exit(UNFIT_SLOT)
    sys.exit(importlib.import_module("_jupyter_condor_dask." + config["role"]).main(config))


if __name__ == "__main__":  # multiprocessing imports this file again.
    main()
