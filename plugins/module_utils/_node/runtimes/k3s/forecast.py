"""Forecast the config that K3s would generate at its next start, if none of our files were there."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass

from ...._core import files
from ...._core.errors import Refused
from ...formats import tables
from .. import oci_runtime
from ..containerd_shared import config, handlers
from ..containerd_shared.config import BINARY, MAX_FILE_BYTES, RUNC_TYPE, RUNTIMES, Config
from . import template

DETECTED = {"nvidia": "nvidia-container-runtime", "nvidia-cdi": "nvidia-container-runtime.cdi"}
# By the containerd that comes with it: the releases that look for both on PATH.
DETECTS_BOTH = (1, 7, 23)
# Earlier ones find nvidia in these. Which of them find more is not told by their containerd.
_OLD_FOLDERS = ["/usr/local/nvidia/toolkit", "/usr/bin"]
DROP_IN = "zz-gpu-node.toml"


@dataclass(frozen=True)
class Forecast:
    config: Config
    template_path: str
    """This is the template in force, or the one to create."""
    theirs: bytes | None
    """This is that template without our part, or None if it does not exist."""
    decisive: bool
    """Without that template K3s would use another one, or another base, and this forecast would not hold."""

    @property
    def drop_in(self) -> str:
        return f"{self.template_path.removesuffix('.tmpl')}.d/{DROP_IN}"


def our_files(folder: str) -> tuple[list[str], list[str]]:
    """Return the templates and the drop-ins that can hold something of ours."""
    templates = [f"{folder}/{name}" for name in (template.V3, template.V2)]
    return templates, [f"{path.removesuffix('.tmpl')}.d/{DROP_IN}" for path in templates]


def make(folder: str, release: tuple[int, ...], search_path: list[str], coming: Mapping[str, str]) -> Forecast:
    """Return the forecast. The binaries in `coming` count as installed, which in check mode they may not be yet."""
    templates, drop_ins = our_files(folder)
    read = templates if release >= (2,) else templates[1:]
    path = next(filter(os.path.exists, read), read[0])
    content = files.read_bytes(path, MAX_FILE_BYTES)
    theirs = None if content is None else template.without_ours(content)
    ours = template.ours(content or b"")
    root = f"{folder}/config.toml"
    generated = template.without_ours(files.read_bytes(root, MAX_FILE_BYTES) or b"")
    found = config.load(root, release, {root: generated, **dict.fromkeys(drop_ins)})
    text = template.BASE if theirs is None else theirs
    data = found.data(root)
    for name, program in DETECTED.items() if template.detects(text) else ():
        folders = search_path if release >= DETECTS_BOTH else _OLD_FOLDERS if name == "nvidia" else []
        binary = _look_up(program, folders, list(coming.values()))
        place = (*found.cri_path, *RUNTIMES, name)
        if template.defines(text, name):
            if binary and b"ExtraRuntimes" not in text:
                raise Refused(
                    f"{path} declares the handler {name}, and so does the base template once {binary} is there. A "
                    "table that comes twice keeps containerd from starting. Take that handler out of the template."
                )
        elif binary and not tables.get(data, place):
            tables.put(data, place, tables.merged(_as_detected(found, text), {"options": {"BinaryName": binary}}))
        elif release >= DETECTS_BOTH and binary:
            tables.put(data, (*place, *BINARY), binary)
        elif release >= DETECTS_BOTH:
            tables.drop(data, place)
        elif not binary and template.defines(ours, name) and tables.get(data, (*place, *BINARY)) == coming.get(name):
            # Found against the forecast. Our table has given way to it, and need not be rewritten for that.
            tables.drop(data, place)
    fallback = next((other for other in read if other != path and os.path.exists(other)), read[0])
    return Forecast(found.with_data(root, data), path, theirs, decisive=fallback != path)


def _look_up(program: str, search_path: list[str], coming: list[str]) -> str | None:
    paths = (os.path.join(folder, program) for folder in search_path)
    return next((path for path in paths if path in coming or oci_runtime.is_executable(path)), None)


def _as_detected(found: Config, text: bytes) -> tables.Table:
    """Return a detected handler's table. A template that lists the runtimes itself may omit their cgroup driver."""
    runc = tables.subtable(found.cri_table(found.root), (*RUNTIMES, "runc"))
    passes_on = template.extends_base(text) or b"SystemdCgroup" in text.partition(b".ExtraRuntimes")[2]
    systemd_cgroup = passes_on and bool(tables.get(runc, handlers.CGROUP))
    return {"runtime_type": RUNC_TYPE, "options": {"SystemdCgroup": systemd_cgroup}}
