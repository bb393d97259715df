"""Prove that each GPU the node should have can be used."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter
from typing import Any

from ..boot import agent
from ..cdi import devices, registry, schema
from ..cdi.devices import Device
from ..cdi.settings import Settings
from ..gpu import inventory, nvml, roots, toolkit
from ..host.errors import NodeError
from ..host.lock import node_lock
from ..runtimes import installed
from ..runtimes.containerd import effective
from . import runners, verdict
from .runners import Route
from .verdict import FAILED, Verdict

AT_ONCE = 4
PATHS = {
    "handler": "in containers, through containerd's handlers {}",
    "runtime": "in containers, through containerd with {} (CRI is off, so there is no handler)",
    "host": "on the host only",
}


@dataclass
class Way:
    """How this node is checked."""

    path: str
    runner: runners.Host
    routes: list[Route]
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def run(handlers: list[str], bundle: bytes, timeout: float) -> dict[str, Any]:
    if not handlers:
        raise NodeError("No handler is given, so there is nothing to verify through.")
    with node_lock():
        recorded = agent.recorded_settings()
        settings = recorded or Settings()
        root = roots.find(settings.driver_root)
        look = partial(nvml.snapshot, root, min(timeout, nvml.TIMEOUT))
        snapshot = look()
        answering = {gpu.pci_address: gpu for gpu in snapshot.gpus}
        addresses = sorted({*inventory.expected(), *answering})
        if not addresses:
            raise NodeError("No NVIDIA GPU is on the PCI bus, so there is nothing to verify.")
        way = _choose_way(handlers, settings, bundle, root, timeout)
        way.problems += _spec_problems(settings) if recorded else []
        with way.runner.session():
            verdicts = _probe_all(way, snapshot, look)
    gpus = [_gpu_result(address, answering.get(address), verdicts, snapshot.error) for address in addresses]
    return _report(way, gpus)


def _choose_way(names: list[str], settings: Settings, bundle: bytes, root: roots.DriverRoot, timeout: float) -> Way:
    containerd = effective.observe()
    cdi_strategy = "uuid" if "uuid" in settings.name_strategies else settings.name_strategies[0]
    if containerd is None:
        others = ", ".join(runtime.name for runtime in installed.find())
        unproved = [f"The GPUs were checked on the host only: containers of {others} were not tried."] if others else []
        return Way("host", runners.Host(bundle, root, timeout), [runners.ON_HOST], warnings=unproved)
    if not containerd.running:
        raise NodeError("containerd is installed but not running, so no container can get a GPU. Start it.")
    runner = runners.Containerd(bundle, root, timeout, containerd)
    if not containerd.cri_enabled:
        wrapper = effective.Handler("io.containerd.runc.v2", toolkit.CDI_WRAPPER, {})
        return Way("runtime", runner, [Route(toolkit.CDI_WRAPPER, wrapper, cdi_strategy)])

    way = Way("handler", runner, [])
    for name in names:
        handler, live = containerd.handlers.get(name), (containerd.live_handlers or {}).get(name)
        if handler is None:
            raise NodeError(
                f"{containerd.config_path} gives containerd no handler {name}. Run the nvidia_runtime role."
            )
        if live is None or live.binary != handler.binary:
            way.problems.append(f"The running containerd does not offer the handler {name} as configured: restart it.")
        is_cdi = name.endswith("-cdi") or os.path.basename(handler.binary).endswith(".cdi")
        way.routes.append(Route(name, handler, cdi_strategy if is_cdi else "uuid"))
    return way


def _spec_problems(settings: Settings) -> list[str]:
    """Those of our kind only: another vendor's broken spec keeps no GPU from a container."""
    found = registry.inspect(settings.spec_dirs, installed.newest_cdi_version(installed.find()), settings.kind)
    ours = {None, settings.target, *(path for path, spec in found.specs.items() if spec["kind"] == schema.GPU_KIND)}
    return [problem.message for problem in found.problems if problem.path in ours or problem.id == "cdi-missing"]


def _probe_all(
    way: Way, snapshot: nvml.Snapshot, look: Callable[[], nvml.Snapshot]
) -> list[tuple[Device, Route, Verdict]]:
    """Every device through the first route. The others differ only in their runtime, so one device proves each."""

    def probe(job: tuple[Device, Route]) -> tuple[Device, Route, Verdict]:
        device, route = job
        try:
            found = verdict.judge(device, way.runner.run(device, route), isolated=way.path != "host")
        except NodeError as error:
            found = Verdict(FAILED, str(error))
        if way.path != "host" and found.status == FAILED:
            found = Verdict(FAILED, f"through {route.name} ({route.handler.binary or 'no binary set'}), {found.reason}")
        return device, route, found

    offered = devices.offered(snapshot.gpus)
    batches = [
        [(device, way.routes[0]) for device in offered[at : at + AT_ONCE]] for at in range(0, len(offered), AT_ONCE)
    ]
    batches += [[(device, route)] for route in way.routes[1:] for device in sorted(offered, key=attrgetter("busy"))[:1]]
    results: list[tuple[Device, Route, Verdict]] = []
    for batch in batches:
        # A job may have started since the last look. A sick GPU would make each look take its whole time limit.
        if results and not snapshot.error:
            snapshot = look()
        now = {device.uuid: device for device in devices.offered(snapshot.gpus)}
        with ThreadPoolExecutor(AT_ONCE) as pool:
            results += pool.map(probe, [(now.get(device.uuid, device), route) for device, route in batch])
    return results


def _gpu_result(
    address: str, gpu: nvml.Gpu | None, verdicts: list[tuple[Device, Route, Verdict]], nvml_error: str | None
) -> dict[str, Any]:
    own = [(device, route, found) for device, route, found in verdicts if device.gpu.pci_address == address]
    if gpu is None:
        overall = Verdict(FAILED, f"{inventory.why_missing(address)} {nvml_error or ''}".strip())
    elif not own:
        overall = Verdict(FAILED, "it is in MIG mode with no instances, so nothing can use it")
    else:
        overall = verdict.worst([found for _device, _route, found in own])
    return {
        "pci_address": address,
        "index": gpu.index if gpu else None,
        "uuid": gpu.uuid if gpu else None,
        "name": gpu.name if gpu else None,
        "status": overall.status,
        "reason": overall.reason,
        "checks": [
            {"device": device.uuid, "through": route.name, "status": found.status} for device, route, found in own
        ],
    }


def _report(way: Way, gpus: list[dict[str, Any]]) -> dict[str, Any]:
    counts = Counter(gpu["status"] for gpu in gpus)
    tally = ", ".join(f"{counts[status]} {status}" for status in (verdict.PROVED, verdict.BUSY, FAILED))
    names = [route.name for route in way.routes]
    failures = [f"{gpu['pci_address']}: {gpu['reason']}" for gpu in gpus if gpu["status"] == FAILED]
    summary = f"GPUs: {tally}; checked {PATHS[way.path].format(' and '.join(names))}."
    return {
        "changed": False,
        "failed": bool(failures or way.problems),
        "msg": "\n".join([summary, *way.problems, *failures[:3]]),
        "path": way.path,
        "handlers": names if way.path == "handler" else [],
        "gpus": gpus,
        "problems": way.problems,
        "warnings": way.warnings,
    }
