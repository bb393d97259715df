"""Whether this node's Slurm confines a job to the devices that it was given. Read-only."""

from __future__ import annotations

import os
import re
from typing import Any

from ..._core import files
from ..runtimes import service

# A slurmd that gets its config from the controller links its copy to the first of these.
FOLDERS = ("/run/slurm/conf", "/etc/slurm", "/etc/slurm-llnl", "/usr/local/etc", "/opt/slurm/etc")
TRUE = ("yes", "true", "up", "1")
MAX_DEPTH = 8


def describe() -> dict[str, Any] | None:
    """Return the config's folder and the lines that it lacks, by file. None if no slurmd is set up here."""
    slurmd = service.find("slurmd", "slurmd.service", ("-C", "-G", "-V"))
    if slurmd is None:
        return None
    named = service.option(slurmd.arguments, "f") or slurmd.environment.get("SLURM_CONF")
    candidates = [slurmd.path(named)] if named else [f"{folder}/slurm.conf" for folder in FOLDERS]
    config = next(filter(os.path.isfile, candidates), None)
    if config is None:
        return None
    folder, lacks = os.path.dirname(config), {}
    if settings(f"{folder}/cgroup.conf").get("constraindevices", "").lower() not in TRUE:
        lacks["cgroup.conf"] = "ConstrainDevices=yes"
    if "cgroup" not in settings(config).get("taskplugin", ""):
        lacks[os.path.basename(config)] = "task/cgroup in TaskPlugin"
    return {"folder": folder, "lacks": lacks}


def settings(path: str, depth: int = 0) -> dict[str, str]:
    """Return the last value of each key in a file of Slurm's and in those that it includes. Keys are in lower case."""
    found: dict[str, str] = {}
    for line in re.sub(r"#.*", "", files.peek(path)).replace("\\\n", "").splitlines():
        included = re.fullmatch(r"\s*include\s+(\S+)\s*", line, re.IGNORECASE)
        if included and depth < MAX_DEPTH:
            name = included[1].replace("%c", found.get("clustername", "").lower())
            found.update(settings(os.path.join(os.path.dirname(path), name), depth + 1))
        pairs = re.findall(r'(?<!\S)(\w+)\s*=\s*("[^"]*"|\S+)', line)
        found.update((key.lower(), value.strip('"')) for key, value in pairs)
    return found
