"""Run a command and report what it covered of plugins/: python -m harness.measured [--append] COMMAND...

Every Python that the command starts is measured: on this machine, inside `simulate` and on lab nodes.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import coverage
from lab import machine

from . import ROOT

FOLDER = ROOT / ".cache/coverage"
HOOK = Path(sysconfig.get_path("purelib"), "lab_coverage.pth")
STARTS = "import os, sys; at = os.getenv('LAB_COVERAGE'); at and (sys.path.append(at), __import__('lab_coverage'))\n"
SETTINGS = f"""\
[run]
data_file = ${{LAB_COVERAGE}}/data/total
parallel = true
patch = _exit, fork
include = {ROOT}/plugins/*, */gpunode/provision/plugins/*, */gpu_node/*
disable_warnings = no-data-collected, no-ctracer, couldnt-parse

[paths]
plugins = {ROOT}/plugins, */gpunode/provision/plugins
bundle = {ROOT}/plugins/module_utils, */gpu_node
"""


def prepare():
    """Fill the folder that nodes mount. Every user of a node may add data, and imports coverage.py from it."""
    (FOLDER / "data").mkdir(parents=True, exist_ok=True)
    (FOLDER / "data").chmod(0o1777)
    (FOLDER / "settings.ini").write_text(SETTINGS)
    shutil.copyfile(machine.LAB / "coverage_start.py", FOLDER / "lab_coverage.py")
    shutil.copytree(Path(coverage.__file__).parent, FOLDER / "coverage", dirs_exist_ok=True)
    HOOK.write_text(STARTS)


def report():
    os.environ["LAB_COVERAGE"] = str(FOLDER)
    total = coverage.Coverage(data_file=FOLDER / "total", data_suffix=False, config_file=FOLDER / "settings.ini")
    total.set_option("run:parallel", False)
    total.load()
    total.combine([str(FOLDER / "data")])
    sources = sorted(map(str, ROOT.glob("plugins/**/*.py")))
    total.get_data().touch_files(sources)
    total.save()
    with open(FOLDER / "report.txt", "w") as text:
        percent = total.report(sources, show_missing=True, skip_empty=True, sort="-miss", file=text)
    total.html_report(sources, directory=str(FOLDER / "html"), skip_empty=True)
    print(f"The tests ran {percent:.1f}% of the statements in plugins/. See {FOLDER}/report.txt and html/index.html.")


def main(command):
    if command[:1] == ["--append"]:
        command = command[1:]
    else:
        shutil.rmtree(FOLDER, ignore_errors=True)
    if not command:
        sys.exit(__doc__)
    prepare()
    status = subprocess.run(command, env={**os.environ, "LAB_COVERAGE": str(FOLDER)}, check=False).returncode
    report()
    sys.exit(status)


if __name__ == "__main__":
    main(sys.argv[1:])
