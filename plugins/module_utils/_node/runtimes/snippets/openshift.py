"""Render the MachineConfig that gives a pool's CRI-O our handlers. It needs nothing from a node."""

from __future__ import annotations

import base64
from dataclasses import replace
from typing import Any

from ...._core.errors import Refused
from ...cdi.schema import SPEC_DIRS
from ...formats import toml_editor
from ...gpu.toolkit import ACCEPT_VARIABLE, CDI_WRAPPER, WRAPPER_CONFIG
from .. import wrapper_text
from ..plugin_settings import NEEDED_VALUES
from ..request import DEFAULT_HANDLERS, Request
from . import machine_config
from .snippet import Snippet, to_yaml

DROP_IN = "/etc/crio/crio.conf.d/zz-gpu-node.conf"
# CRI-O passes on the annotations that a pod's author wrote, so the runtime must act on none.
_RUNTIME_CONFIG = b'[nvidia-container-runtime]\nruntimes = ["crun", "runc"]\nmodes.cdi.annotation-prefixes = []\n'


def render(request: Request, pool: str, *, strict: bool = True) -> Snippet:
    """Return the MachineConfig. Both handlers run the wrapper, because the toolkit's own config is not its to set."""
    stock = DEFAULT_HANDLERS["nvidia"]
    request = replace(
        request,
        handlers={name: CDI_WRAPPER if binary == stock else binary for name, binary in request.handlers.items()},
    )
    if request.default_handler not in (None, "crun", "runc", *request.handlers):
        raise Refused(f"`default_handler` is {request.default_handler!r}, which is not among the handlers.")
    entries = [_file(DROP_IN, _drop_in(request), 0o644)]
    if CDI_WRAPPER in request.handlers.values():
        switch = f"{ACCEPT_VARIABLE} = {str(not strict).lower()}\n".encode()
        config = wrapper_text.config(switch + _RUNTIME_CONFIG, request.spec_dirs or list(SPEC_DIRS))
        entries.append(_file(CDI_WRAPPER, wrapper_text.script(stock), 0o755))
        entries.append(_file(WRAPPER_CONFIG, config.partition("\n")[2], 0o644))
    data = machine_config.make(pool, "gpu-node", {"config": {**machine_config.IGNITION, "storage": {"files": entries}}})
    instructions = (
        f"Apply this with `oc apply -f`, which drains and reboots each node of the pool {pool}. The driver, the "
        "container toolkit and a CDI spec must be on those nodes already."
    )
    if strict:
        instructions += (
            f" Pods then reach only the GPUs that they are allocated, so first give the plugin {NEEDED_VALUES}."
        )
    return Snippet("gpu-node-machineconfig.yaml", to_yaml(data), instructions)


def _drop_in(request: Request) -> str:
    runtime: dict[str, Any] = {"default_runtime": request.default_handler, "cdi_spec_dirs": request.spec_dirs}
    runtime = {key: value for key, value in runtime.items() if value}
    runtime["runtimes"] = {
        name: {"runtime_path": binary, "runtime_type": "oci", "monitor_cgroup": "pod"}
        for name, binary in request.handlers.items()
    }
    return toml_editor.rewrite(f"{wrapper_text.MARK}\n".encode(), {"crio": {"runtime": runtime}}, DROP_IN).decode()


def _file(path: str, content: str, mode: int) -> dict[str, Any]:
    source = f"data:text/plain;charset=utf-8;base64,{base64.b64encode(content.encode()).decode()}"
    return {"path": path, "mode": mode, "overwrite": True, "contents": {"source": source}}
