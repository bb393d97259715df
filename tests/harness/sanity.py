"""Run the `ansible-test sanity` tests that need no download, the module validator, antsibull-docs and actionlint."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import ansible_test
from lab import conda

from . import ROOT

# Each of these first downloads a pip bootstrap from Ansible's own file host.
NEED_INTERNET = "ansible-doc changelog import pep8 pylint runtime-metadata validate-modules yamllint pslint"
# The byte-order mark, line ends or interpreter line that these are blamed for is their purpose.
EXCLUDED = (
    "tests/fixtures/containerd/bom/config.toml",
    "tests/fixtures/containerd/crlf/config.toml",
    "tests/lab/simulate",
    "tests/lab/standin/scripts/qemu-system-x86_64",
    "tests/lab/standin/scripts/run",
)
VALIDATOR = Path(ansible_test.__file__).parent / "_util/controller/sanity/validate-modules/validate.py"
COLLECTION = "ansible_collections/gpunode/provision"


def copy_sources(target):
    """ansible-test wants a real path of the collection's shape, not a link."""
    listing = subprocess.check_output(["git", "ls-files", "-z", "-co", "--exclude-standard"], cwd=ROOT, text=True)
    for name in listing.split("\0"):
        if (ROOT / name).is_file():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(ROOT / name, target / name)


def main():
    programs = Path(sys.executable).parent
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, COLLECTION)
        copy_sources(copy)
        modules = sorted(str(path.relative_to(copy)) for path in copy.glob("plugins/modules/[!_]*.py"))
        skips = [f"--skip-test={name}" for name in NEED_INTERNET.split()] + [f"--exclude={path}" for path in EXCLUDED]
        python = f"--python={sys.version_info.major}.{sys.version_info.minor}"
        commands = {
            "ansible-test sanity": [programs / "ansible-test", "sanity", "--local", python, *skips],
            "validate-modules": [sys.executable, VALIDATOR, "--arg-spec", "--collection", COLLECTION, *modules],
            "antsibull-docs": [programs / "antsibull-docs", "lint-collection-docs", "--plugin-docs", "."],
            "actionlint": [
                conda.program("actionlint"),
                *copy.glob(".github/workflows/*"),
                *copy.glob("examples/ci/github/*"),
            ],
        }
        environment = {**os.environ, "ANSIBLE_COLLECTIONS_PATH": folder, "PYTHONPATH": folder, "LC_ALL": "C.UTF-8"}
        for name, argv in commands.items():
            print(f"Running {name}", flush=True)
            if subprocess.run(argv, cwd=copy, env=environment, stdin=subprocess.DEVNULL).returncode:
                sys.exit(f"{name} failed")


if __name__ == "__main__":
    main()
