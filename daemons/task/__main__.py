"""The archive's entry point. Any Python 3 can run it, and report that its version is wrong."""

import json
import os
import sys

NO_FOLDER, UNFIT_SLOT = 75, 78
MANIFEST = "_jupyter_condor/modules.json"


def unpack() -> None:
    """Make the archive a folder of the same name, so that local modules can open their files."""
    import importlib
    import zipfile

    archive = os.path.abspath(sys.argv[0])
    with zipfile.ZipFile(archive) as files:
        manifest = json.loads(files.read(MANIFEST).decode())
        os.unlink(archive)
        files.extractall(archive)
    for inside, origin in manifest["too_large"].items():  # They are found on a shared disk.
        link = os.path.join(archive, inside)
        os.makedirs(os.path.dirname(link), exist_ok=True)
        if not os.path.lexists(link):
            os.symlink(origin, link)
    sys.path_importer_cache.clear()
    importlib.invalidate_caches()


def has_local_modules() -> bool:
    try:
        return bool(__loader__.get_data(MANIFEST))  # type: ignore[name-defined]
    except OSError:
        return False


def leave(code: int) -> None:
    """Why a map's job did no work is also left in a file, because a schedd may keep no history."""
    for name in os.listdir(".") if code in (NO_FOLDER, UNFIT_SLOT) else ():
        if name.startswith("jupyter-condor-inputs-"):
            with open("jupyter-condor-results/" + name.rpartition("-")[2] + ".exit", "w") as file:
                file.write(str(code))
    sys.exit(code)


def main() -> None:
    os.makedirs("jupyter-condor-results", 0o700, exist_ok=True)  # A node may have no mkdir.
    with open("jupyter-condor-order.json") as file:
        config = json.load(file)
    here = list(sys.version_info[:2])
    if config["python"] not in (None, here) or here < [3, 9]:
        found, wanted = (".".join(map(str, each)) for each in (here, config["python"] or [3, 9]))
        sys.stderr.write(
            "The slot's Python is " + found + ", and this work needs " + wanted + ".\n"
        )
        leave(UNFIT_SLOT)
    if has_local_modules():
        unpack()
    leave(__import__("_jupyter_condor.task." + config["runner"], fromlist=["main"]).main(config))


if __name__ == "__main__":  # multiprocessing imports this file again.
    main()
