"""Install the toolkit without a package manager, as three programs out of NVIDIA's container-toolkit image."""

from __future__ import annotations

import os
import tempfile
from functools import partial

from ..._core import commands, files, system
from ..._core.errors import Refused
from ..._core.names import TOOLKIT_IMAGE_FOLDER, TOOLKIT_PROGRAMS
from ..._core.plan import Plan
from ..runtimes.containerd import effective

MAX_BYTES = 128 * 1024 * 1024
PULL_SECONDS = 900
HOSTS_FOLDER = "/etc/containerd/certs.d"


def is_complete() -> bool:
    return all(os.access(f"{system.BIN}/{name}", os.X_OK) for name in TOOLKIT_PROGRAMS)


def plan_copy(folder: str) -> Plan:
    """Plan to copy the programs. nvidia-ctk comes last, because its version stands for all three."""
    plan = Plan()
    for name in TOOLKIT_PROGRAMS:
        path, program = f"{system.BIN}/{name}", files.read_bytes(f"{folder}/{name}", MAX_BYTES)
        if program is None:
            raise Refused(f"The toolkit's image has no {TOOLKIT_IMAGE_FOLDER}/{name}. Use one from version 1.17.0 on.")
        if files.read_bytes(path, MAX_BYTES) != program or not os.access(path, os.X_OK):
            plan.add(f"write {path}", partial(files.write, path, program, 0o755))
    return plan


def plan_pull(image: str) -> Plan:
    containerd = effective.observe(ask_daemon=False)
    if containerd is None or not containerd.running or not containerd.ctr:
        raise Refused(f"The toolkit comes from the image {image} here, which needs a running containerd and ctr.")
    plan = Plan()
    ctr = [*containerd.ctr, f"--address={containerd.address}", "--namespace=k8s.io", "images"]
    plan.add(f"copy the container toolkit out of {image}", partial(_pull, ctr, image))
    return plan


def _pull(ctr: list[str], image: str) -> None:
    if image not in commands.run([*ctr, "list", "--quiet"]).out.split():
        mirrors = [f"--hosts-dir={HOSTS_FOLDER}"] if os.path.isdir(HOSTS_FOLDER) else []
        commands.run([*ctr, "pull", *mirrors, "--", image], timeout=PULL_SECONDS)
    folder = tempfile.mkdtemp(prefix="gpu-node-")
    try:
        commands.run([*ctr, "mount", "--", image, folder], timeout=PULL_SECONDS)
        plan_copy(folder + TOOLKIT_IMAGE_FOLDER).apply()
    finally:
        commands.run([*ctr, "unmount", "--rm", folder], check=False)
        os.rmdir(folder)
