"""Give the collection's tarball to galaxy-importer, the program that Galaxy runs on each upload."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from lab import machine

# It needs older releases of ansible-lint and attrs than .venv has, so it gets a virtual environment of its own.
REQUIREMENTS = ("galaxy-importer==0.4.44", "cryptography<51")


def complaints(collection):
    """Build the collection in this folder and import it. Return the importer's log if it has a warning or an error."""
    programs = _install()
    with tempfile.TemporaryDirectory() as folder:
        environment = {
            **os.environ,
            "PATH": os.pathsep.join([str(programs), os.environ["PATH"]]),
            "GALAXY_IMPORTER_ANSIBLE_LOCAL_TMP": f"{folder}/tmp",
            # `make lint` runs ansible-lint itself, with more rules.
            "GALAXY_IMPORTER_RUN_ANSIBLE_LINT": "false",
        }
        options = {"cwd": folder, "env": environment, "stdin": subprocess.DEVNULL, "text": True}
        subprocess.run([programs / "ansible-galaxy", "collection", "build", collection], check=True, **options)
        (tarball,) = Path(folder).glob("*.tar.gz")
        argv = [programs / "python", "-m", "galaxy_importer.main", tarball]
        done = subprocess.run(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False, **options)
    # It exits with 0 after some errors, such as documentation that ansible-doc cannot read.
    if done.returncode or re.search("^(WARNING|ERROR):", done.stdout, re.MULTILINE):
        return done.stdout or f"galaxy-importer exited with {done.returncode}."
    return ""


def _install():
    """Return the folder of the importer's programs, which are installed if need be."""
    venv = machine.cache_dir() / f"galaxy-importer-{machine.digest(REQUIREMENTS, sys.version)}"
    with machine.lock("galaxy-importer"):
        if not (venv / "installed").exists():
            machine.say("installing galaxy-importer from PyPI (once)")
            machine.run(sys.executable, "-m", "venv", "--clear", venv)
            machine.run(venv / "bin/python", "-m", "pip", "install", "--no-compile", *REQUIREMENTS)
            (venv / "installed").touch()
    return venv / "bin"
