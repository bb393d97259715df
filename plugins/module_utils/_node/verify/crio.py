"""Run the probe with the binary of a CRI-O handler. CRI-O itself starts containers only from pulled images."""

from __future__ import annotations

import contextlib
import json
import shutil
from typing import Any

from ..._core import commands, files
from ..._core.errors import GpuError
from ..gpu import toolkit
from . import rootfs, runners
from .attempt import Command
from .groups import Group
from .runners import NAMESPACE, WORK, Route

STATE = f"{WORK}/state"
_FILE_SYSTEMS = (("/proc", "proc", ["nosuid"]), ("/dev", "tmpfs", ["mode=755"]), ("/sys", "sysfs", ["ro"]))


class Binary(runners.Host):
    """The handler's binary gets an OCI bundle, as it would from conmon."""

    def clean(self) -> None:
        for name in files.listdir(STATE):
            if binary := files.peek(f"{WORK}/{name}/binary"):
                with contextlib.suppress(GpuError):
                    commands.run([binary, "--root", STATE, "delete", "--force", name], timeout=20, check=False)
        super().clean()

    def command(self, group: Group, route: Route) -> Command:
        variables = [runners.variable(group, route)]
        binary, argv, name = route.handler.binary, runners.probe(group), self.new_name(NAMESPACE)
        bundle = f"{WORK}/{name}"
        shutil.copytree(f"{WORK}/template", f"{bundle}/rootfs", symlinks=True)
        files.write(f"{bundle}/binary", binary.encode())
        files.write(f"{bundle}/config.json", json.dumps(_config(name, argv, variables)).encode())
        # The NVIDIA runtime edits a bundle only on `create`. The container keeps the streams that `create` had.
        script = (
            'runtime() { "$0" --root "$STATE" "$@"; }; runtime create --bundle . "$1" && runtime start "$1" && '
            'while runtime state "$1" | grep -q \'"status": *"running"\'; do sleep 0.1; done'
        )
        return Command(["sh", "-c", script, binary, name], {"STATE": STATE}, bundle)


def _config(name: str, argv: list[str], variables: list[str]) -> dict[str, Any]:
    mounts = [
        {"destination": path, "type": kind, "source": kind, "options": more} for path, kind, more in _FILE_SYSTEMS
    ]
    mounts += [
        {"destination": path, "type": "bind", "source": path, "options": ["rbind", "ro"]}
        for path in rootfs.host_paths()
    ]
    return {
        "ociVersion": "1.0.2",
        "root": {"path": "rootfs"},
        "process": {
            "args": argv,
            "cwd": "/",
            "env": [f"PATH={commands.SYSTEM_PATH}", *variables],
            "user": {"uid": 0, "gid": 0},
            "capabilities": {"bounding": ["CAP_SYS_ADMIN"] if toolkit.needs_privilege() else []},
            "noNewPrivileges": True,
        },
        "mounts": mounts,
        "linux": {
            "cgroupsPath": f"/{name}",
            "namespaces": [{"type": kind} for kind in ("pid", "ipc", "uts", "mount", "network")],
            "resources": {"devices": [{"allow": False, "access": "rwm"}]},
        },
    }
