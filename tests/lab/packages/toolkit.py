"""The four packages of the container toolkit, holding the stand-in or the binaries in LAB_TOOLKIT_DIR."""

import functools
import importlib.util
import io
import os
import zipfile
from pathlib import Path

from .. import machine
from ..archives import Package, Program, folder_tree, script
from ..machine import LabError

OLDEST = "1.17.8"
LATEST = "1.20.2"
VERSIONS = (OLDEST, "1.20.0", LATEST)
PROGRAMS = ("nvidia-ctk", "nvidia-cdi-hook", "nvidia-container-runtime")
LEGACY_HOOK = "nvidia-container-runtime-hook"
HOME = "/usr/lib/lab-toolkit"

LAUNCHER = """\
#!{python} -IS
import sys

sys.dont_write_bytecode = True
sys.path.insert(0, "{home}")

from toolkit import main

main("{program}", "{version}", "{build}")
"""
REFRESH_SERVICE = """\
[Unit]
Description=Stand-in for NVIDIA's CDI refresh
ConditionPathExists=/usr/bin/nvidia-ctk
ConditionPathExists=|/usr/bin/nvidia-smi
ConditionPathExists=|/usr/sbin/nvidia-smi
StartLimitIntervalSec=10
StartLimitBurst=5

[Service]
Type=oneshot
Restart=on-failure
RestartSec=1
Environment=NVIDIA_CTK_CDI_OUTPUT_FILE_PATH=/var/run/cdi/nvidia.yaml
EnvironmentFile=-/etc/nvidia-container-toolkit/nvidia-cdi-refresh.env
ExecCondition=grep -qF /nvidia.ko /lib/modules/%v/modules.dep
ExecStart=nvidia-smi -L
ExecStart=nvidia-ctk cdi generate

[Install]
WantedBy=multi-user.target
"""
REFRESH_PATH = """\
[Unit]
Description=Stand-in for the trigger of NVIDIA's CDI refresh

[Path]
PathChanged=/usr/bin/nvidia-ctk
PathChanged=/lib/modules/%v/modules.dep
PathChanged=/lib/modules/%v/modules.dep.bin

[Install]
WantedBy=multi-user.target
"""
UNITS = "nvidia-cdi-refresh.path nvidia-cdi-refresh.service"
WRITE_CONFIG = "nvidia-ctk --quiet config --config-file=/etc/nvidia-container-runtime/config.toml --in-place"
# As with dh_installsystemd: enabled on first installation only, and a masked unit is no error.
START_UNITS = f"""
for unit in {UNITS}; do
    [ -n "$2" ] || systemctl --quiet enable "$unit" || true
done
systemctl daemon-reload || true
deb-systemd-invoke start {UNITS} >/dev/null 2>&1 || true"""
STOP_UNITS = f'[ "$1" != remove ] || systemctl --quiet disable --now {UNITS} || true'


def real_folder():
    if not os.environ.get("LAB_TOOLKIT_DIR"):
        return None
    folder = Path(os.environ["LAB_TOOLKIT_DIR"]).absolute()
    absent = [name for name in PROGRAMS if not (folder / name).is_file()]
    if absent:
        raise LabError(f"LAB_TOOLKIT_DIR is {folder}, which lacks {', '.join(absent)}.")
    return folder


def programs(version, python="/usr/bin/python3"):
    """A tree with the toolkit's commands."""
    if version != OLDEST and real_folder():
        return {f"/usr/bin/{name}": Program((real_folder() / name).read_bytes()) for name in PROGRAMS}
    tree = {f"{HOME}{path}": content for path, content in _modules().items()}
    for name in PROGRAMS:
        tree[f"/usr/bin/{name}"] = Program(
            LAUNCHER.format(python=python, home=HOME, program=name, version=version, build=_build())
        )
    return tree


def unpacked():
    """The commands of all packages, as in the toolkit's image. Like NVIDIA's, each works when copied alone."""
    names = (*PROGRAMS, "nvidia-container-runtime.cdi")
    if real_folder():
        found = {
            name: Program((real_folder() / name).read_bytes()) for name in names if (real_folder() / name).exists()
        }
    else:
        found = {name: _single_file(name) for name in names}
    found.update({"nvidia-container-cli": _unusable_cli(), LEGACY_HOOK: _single_file(LEGACY_HOOK)})
    return {f"/usr/bin/{name}": program for name, program in found.items()}


def _single_file(program):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        start = f"from toolkit import main\n\nmain({program!r}, {LATEST!r}, {_build()!r})\n"
        for path, content in {**_modules(), "/__main__.py": start}.items():
            archive.writestr(zipfile.ZipInfo(path.lstrip("/")), content)
    return Program(b"#!/usr/bin/python3 -IS\n" + buffer.getvalue())


@functools.cache
def _build():
    return machine.digest(sorted(_modules().items()))


def _modules():
    pyyaml = {f"/yaml/{file.name}": file.read_bytes() for file in _pyyaml().glob("*.py")}
    return {**folder_tree(machine.LAB / "standin/toolkit", "/toolkit"), **pyyaml}


def _pyyaml():
    """A PyYAML on this machine, of which the stand-in gets a private copy."""
    spec = importlib.util.find_spec("yaml")
    if spec:
        return Path(spec.origin).parent
    for folder in machine.LAB.parent.parent.glob(".venv/lib/python*/site-packages/yaml"):
        return folder
    machine.install_missing(["python3-yaml"])
    return Path(machine.OPTIONAL_PACKAGES["python3-yaml"])


def packages():
    for version in VERSIONS:
        full = f"{version}-1"
        yield _base(version, full)
        yield Package("libnvidia-container1", full)
        yield Package(
            "libnvidia-container-tools",
            full,
            {"/usr/bin/nvidia-container-cli": _unusable_cli()},
            depends=[f"libnvidia-container1 (= {full})"],
        )
        yield Package(
            "nvidia-container-toolkit",
            full,
            {f"/usr/bin/{LEGACY_HOOK}": _single_file(LEGACY_HOOK)},
            depends=[f"{name} (= {full})" for name in ("nvidia-container-toolkit-base", "libnvidia-container-tools")],
        )


def _base(version, full):
    files, scripts = programs(version), {"postinst": WRITE_CONFIG}
    if version != OLDEST:
        files["/usr/lib/systemd/system/nvidia-cdi-refresh.service"] = REFRESH_SERVICE
        files["/usr/lib/systemd/system/nvidia-cdi-refresh.path"] = REFRESH_PATH
        files["/etc/nvidia-container-toolkit/nvidia-cdi-refresh.env"] = "# Overrides for nvidia-cdi-refresh.service\n"
        scripts = {"postinst": WRITE_CONFIG + START_UNITS, "prerm": STOP_UNITS}
    return Package("nvidia-container-toolkit-base", full, files, scripts)


def _unusable_cli():
    return script(f'echo "nvidia-container-cli: in the lab, {LEGACY_HOOK} does its work" >&2', "exit 1")
