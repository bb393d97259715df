"""Run the checks of Ansible's ecosystem: `ansible-test sanity`, antsibull-docs, galaxy-importer and actionlint.

`--slow` runs instead the sanity tests that take minutes: pylint, and the import of every file by itself.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from lab import conda, machine

from . import ROOT, ansible_test_home, galaxy_importer

COLLECTION = "ansible_collections/gpunode/provision"
PROGRAMS = Path(sys.executable).parent
CONTROLLER_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
NODE_PYTHON = "3.9"


def copy_sources(target):
    """Copy the checkout without what git ignores. ansible-test wants a real path of the collection's shape."""
    listing = subprocess.check_output(["git", "ls-files", "-z", "-co", "--exclude-standard"], cwd=ROOT, text=True)
    for name in listing.split("\0"):
        if (ROOT / name).is_file():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(ROOT / name, target / name)


def oldest_python():
    """Return the path of the oldest Python that a node may have, or None if this machine lacks it."""
    candidates = [
        shutil.which(f"python{NODE_PYTHON}"),
        *Path.home().glob(f".pyenv/versions/{NODE_PYTHON}.*/bin/python{NODE_PYTHON}"),
    ]
    # pyenv puts a shim on the PATH for each version, and all but the chosen ones fail.
    for path in filter(None, candidates):
        if not subprocess.run([path, "-V"], capture_output=True, check=False).returncode:
            return str(path)
    return None


def _path_with_shellcheck():
    return os.pathsep.join([str(conda.program("shellcheck").parent), os.environ["PATH"]])


def _sanity(*options, version=CONTROLLER_PYTHON, interpreter=sys.executable):
    """Return the command line of one run of `ansible-test sanity`."""
    home = ansible_test_home.prepare([CONTROLLER_PYTHON, version])
    python = [f"--python={version}", f"--python-interpreter={interpreter}"]
    # ansible-test builds its environments with the first such Python on the PATH, whichever interpreter it is given.
    path = os.pathsep.join([str(Path(interpreter).parent), _path_with_shellcheck()])
    return ["env", f"HOME={home}", f"PATH={path}", PROGRAMS / "ansible-test", "sanity", *python, *options]


def _sanity_on_node_python(*options):
    if interpreter := oldest_python():
        return _sanity(*options, version=NODE_PYTHON, interpreter=interpreter)
    machine.say(f"Python {NODE_PYTHON} is not installed, so the modules are imported on {CONTROLLER_PYTHON} instead")
    return _sanity(*options)


def _quick_commands(copy):
    return {
        "actionlint": [
            conda.program("actionlint"),
            *copy.glob(".github/workflows/*"),
            *copy.glob("examples/ci/github/*"),
        ],
        "ansible-test sanity": _sanity("--skip-test=pylint", "--skip-test=import"),
        "the import of the modules on a node's Python": _sanity_on_node_python("--test=import", "plugins/modules/"),
        "antsibull-docs": [PROGRAMS / "antsibull-docs", "lint-collection-docs", "--plugin-docs", "."],
    }


def _slow_commands():
    return {
        "ansible-test sanity on a node's Python": _sanity_on_node_python("--test=compile", "--test=import"),
        "the slow tests of ansible-test sanity": _sanity("--test=pylint", "--test=import"),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slow", action="store_true")
    slow = parser.parse_args().slow
    failed = []
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, COLLECTION)
        copy_sources(copy)
        path = _path_with_shellcheck()
        variables = {"ANSIBLE_COLLECTIONS_PATH": folder, "PYTHONPATH": folder, "LC_ALL": "C.UTF-8", "PATH": path}
        for name, argv in (_slow_commands() if slow else _quick_commands(copy)).items():
            print(f"Running {name}", flush=True)
            done = subprocess.run(argv, cwd=copy, env=os.environ | variables, stdin=subprocess.DEVNULL, check=False)
            if done.returncode:
                failed.append(name)
        if not slow:
            print("Running galaxy-importer", flush=True)
            if complaints := galaxy_importer.complaints(copy):
                print(complaints)
                failed.append("galaxy-importer")
    if failed:
        sys.exit(f"These failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
