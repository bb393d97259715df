"""One run of the docker_runtime module: which edits daemon.json needs, and whether to reload or restart."""

from __future__ import annotations

import json
import os
from dataclasses import replace
from functools import partial
from typing import Any

from ...._core import files, versions
from ...._core.errors import GpuError
from ...._core.plan import Plan, text_diff
from ...cdi import previous as kept_spec
from ...gpu import toolkit
from ...host import state
from .. import needed, oci_runtime, service
from ..request import Request
from ..transaction import flow
from ..transaction.journal import Change, encode, missing_folders
from . import daemon, edits, exemption, gpus, settings
from .daemon import Docker
from .document import Document
from .edits import Record
from .journal import Journal
from .settings import Settings

FIRST_WITH_BOM = (23,)
RESULT = {
    "configured": False,
    "reason": "",
    "restart_required": False,
    "restarted": False,
    "reloaded": False,
    "version": None,
    "config_path": None,
    "runtimes": [],
    "cdi": False,
}
EXPOSURE = (
    "With {} as Docker's default runtime, every container can ask for any GPU: with a cdi.k8s.io/ annotation, or "
    "by setting NVIDIA_VISIBLE_DEVICES as CUDA images do."
)


def run(params: dict[str, Any], check: bool) -> dict[str, Any]:
    request = Request.from_params({**params, "default_handler": params["default_runtime"]})
    why_needed = partial(needed.for_change, "docker", request)
    spec = {"path": params.get("spec_path"), "spec_dirs": params.get("spec_dirs")}
    make = partial(
        oci_runtime.or_warn,
        partial(_make, request, spec, check),
        "Docker",
        RESULT,
        why_needed,
        required=request.required,
    )
    return flow.run(Journal, make, RESULT, params["bundle"], check=check)


def _make(request: Request, spec: dict[str, Any], check: bool) -> tuple[Plan, Journal | None]:
    plan = Plan(warnings=daemon.rootless(), result=dict(RESULT))
    present = request.state == "present"
    docker = daemon.find()
    if docker is None or docker.is_snap:
        plan.result["reason"] = daemon.SNAP if docker else "The node has no system-wide Docker."
        if present and (docker or request.required):
            raise GpuError(" ".join([plan.result["reason"], *plan.warnings]))
        return plan, None
    version, kept = docker.version(), Record.load(docker.config_path)
    plan.result.update(version=version, config_path=docker.config_path, configured=present)
    try:
        old, document = docker.read()
        settings.check_types(document.data, docker.config_path)
    except GpuError:
        # A file that we never touched has nothing to undo, whatever is wrong with it.
        if present or kept.claims:
            raise
        return plan, None
    if present:
        configured = settings.configured(document.data, docker.service.arguments, version).runtimes
        request = replace(request, handlers=exemption.handlers(request.handlers, configured))
        request = edits.completed(document.data, docker.service.arguments, version, request, kept)
        new, record = _present(plan, docker, version, (old, document), request, kept)
    else:
        new, record = edits.undo(old, document, kept), None
    if present and not check:
        oci_runtime.require_binaries(request.handlers)
    after = Document.parse(new, docker.config_path)
    goal = settings.configured(after.data, docker.service.arguments, version)
    plan.result.update(runtimes=sorted({settings.STOCK, *goal.runtimes}), cdi=bool(goal.spec_dirs))
    _review(goal, request, kept, spec)
    plan.warnings += _exposure(settings.configured(document.data, docker.service.arguments, version), goal)

    journal = Journal(unit=docker.service.unit or "", invocation=oci_runtime.invocation(docker.service))
    if docker.service.pid:
        journal.address = docker.address(after.data)
        lacks_gpus = present and _review_gpus(
            plan, docker, version, goal, journal.address, check and bool(request.handlers)
        )
        _plan_daemon(plan, journal, goal, (after.data, docker.service.arguments), request, kept, lacks_gpus=lacks_gpus)
        if lacks_gpus and not journal.restart:
            plan.warnings.append(gpus.PENDING)
    if new != old or journal.restart or journal.reloads:
        docker.validate(after, version)
    _plan_files(plan, journal, docker.config_path, (old, new), (kept, record))
    if journal.reloads:
        plan.add("reload Docker", partial(plan.result.update, reloaded=True))
    oci_runtime.add_restart(plan, journal)
    return plan, journal if plan.steps else None


def _present(
    plan: Plan, docker: Docker, version: str, found: tuple[bytes | None, Document], request: Request, kept: Record
) -> tuple[bytes | None, Record]:
    old, document = found
    members, warnings = edits.wanted(document.data, docker.service.arguments, version, request, kept)
    plan.warnings += warnings
    if not members:
        return old, replace(kept, enable_cdi=request.enable_cdi)
    if versions.key(version) < FIRST_WITH_BOM:
        document = document.unmarked
    document, record = edits.apply(old, document, members, kept)
    return document.render(), replace(record, enable_cdi=request.enable_cdi)


def _review(goal: Settings, request: Request, kept: Record, spec: dict[str, Any]) -> None:
    """`spec` has the settings that this run gives the spec, which a check has not recorded."""
    if request.state == "absent":
        if goal.default_runtime in _claimed(kept) and goal.default_runtime not in goal.runtimes:
            raise GpuError(
                f"Somebody made {goal.default_runtime} Docker's default runtime, and dockerd would not start without "
                "it. Choose another default, and run again."
            )
    elif goal.spec_dirs and request.enable_cdi and not request.spec_dirs:
        ours = os.path.dirname(kept_spec.completed(spec).target)
        if os.path.realpath(ours) not in map(os.path.realpath, goal.spec_dirs):
            raise GpuError(
                f"Docker's cdi-spec-dirs leave out {ours}, so --device would find no GPU. Add that folder, or set "
                "gpu_cdi_spec_dirs to the folders that everything should use, or nvidia_cdi_spec_path to a file in "
                "one of Docker's."
            )


def _review_gpus(plan: Plan, docker: Docker, version: str, goal: Settings, address: str, toolkit_to_come: bool) -> bool:
    """Return whether --gpus needs a restart, and warn of what a restart cannot cure."""
    if not (toolkit.ctk() or gpus.hooks(docker.service, version)):
        # In a check of a bare node, this daemon will have started without the toolkit that the handlers need.
        return toolkit_to_come
    try:
        if obstacle := gpus.obstacle(docker.service, version, goal):
            plan.warnings.append(obstacle)
        return gpus.needs_restart(docker.service, version, address)
    except GpuError as error:
        plan.warnings.append(str(error))
        return False


def _exposure(before: Settings, after: Settings) -> list[str]:
    was, becomes = (oci_runtime.is_nvidia(each.runtimes.get(each.default_runtime, "")) for each in (before, after))
    return [EXPOSURE.format(after.default_runtime)] if becomes and not was else []


def _claimed(kept: Record) -> list[str]:
    return [claim["path"][1] for claim in kept.claims if claim["path"][0] == "runtimes"]


def _plan_daemon(
    plan: Plan,
    journal: Journal,
    goal: Settings,
    start: tuple[dict[str, Any], list[str]],
    request: Request,
    kept: Record,
    *,
    lacks_gpus: bool = False,
) -> None:
    """A reload takes the runtimes and the default that the file names. It forgets none, and leaves CDI as it is."""
    data, arguments = start
    info = daemon.info(journal.address)
    live = settings.running(info)
    claimed = {claim["path"][0] for claim in kept.claims}
    present = request.state == "present"
    journal.names = sorted({*request.handlers, *([] if present else _claimed(kept))})
    if request.default_handler if present else "default-runtime" in claimed or live.default_runtime in journal.names:
        journal.keys.append("default_runtime")
    if (request.enable_cdi and goal.spec_dirs) if present else claimed & {"features", "cdi-spec-dirs"}:
        journal.keys.append("spec_dirs")
    journal.expected = settings.pick(goal, journal.names, journal.keys)
    lagging = {
        key for key, now in settings.pick(live, journal.names, journal.keys).items() if now != journal.expected[key]
    }
    reloadable = {key for key in ("runtimes", "default_runtime") if data.get(key.replace("_", "-")) is not None}
    if "default_runtime" in lagging - reloadable:
        # The runtime that is still the default could not be dropped.
        reloadable = set()
    if lagging - reloadable or lacks_gpus:
        journal.followers = service.followers(journal.unit) if journal.unit else []
        need = _before(lacks_gpus, bool(lagging - reloadable)) if present else "to drop its old settings"
        restores = settings.live_restore(data, arguments)
        harm = [] if request.allow_disruption else _harm(info, journal.followers, restores, asked_for=request.required)
        oci_runtime.decide_restart(plan, journal, need, harm, allowed=request.restart, required=request.required)
    if not journal.restart and lagging & reloadable:
        journal.reloads = True
        journal.keys = [key for key in journal.keys if key in reloadable]
        journal.names = journal.names if "runtimes" in reloadable else []
        journal.expected = settings.pick(goal, journal.names, journal.keys)


def _before(lacks_gpus: bool, lacks_cdi: bool) -> str:
    if lacks_gpus and lacks_cdi:
        return "before --gpus and --device nvidia.com/gpu=N work"
    return "before --gpus works" if lacks_gpus else "before --device nvidia.com/gpu=N works"


def _harm(info: dict[str, Any], followers: list[str], restores: bool, *, asked_for: bool) -> list[str]:
    """Containers survive only if both the running daemon and the next one (`restores`) have live-restore."""
    running = info.get("ContainersRunning", 0) + info.get("ContainersPaused", 0)
    harm = [f"restart {name}, which depends on it" for name in followers]
    if running and not info.get("LiveRestoreEnabled"):
        harm.append(f"stop {running} running container(s), because live-restore is off")
    elif running and not restores:
        harm.append(f"stop {running} running container(s), because its config no longer has live-restore")
    elif running and not asked_for:
        harm.append(f"cut off the clients that are attached to {running} running container(s)")
    if (info.get("Swarm") or {}).get("ControlAvailable"):
        harm.append("restart a manager of its swarm")
    return harm


def _plan_files(
    plan: Plan,
    journal: Journal,
    path: str,
    contents: tuple[bytes | None, bytes | None],
    records: tuple[Record, Record | None],
) -> None:
    """The record is written before the file that it describes, and removed after it."""
    (old, new), (kept, record) = contents, records
    record_path = state.path(Record.name(path))
    old_record = files.read_bytes(record_path)
    deferred = kept.invocation and kept.invocation == journal.invocation and kept.written == encode(old)
    started_with = kept.started_with if deferred else encode(old)
    journal.folders = sorted({*kept.folders, *missing_folders([path])})
    if record and new != old:
        record.folders = journal.folders
        if not journal.restart:
            record.started_with, record.invocation = started_with, journal.invocation
        journal.changes.append(Change.of(record_path, old_record, record.render(), 0o600))
    elif record and kept.claims and record.enable_cdi != kept.enable_cdi:
        change = Change.of(record_path, old_record, record.render(), 0o600)
        plan.add("record whether CDI is wanted", partial(journal.changes.append, change))
    if new != old or (journal.restart and deferred):
        journal.changes.append(Change(path, encode(old), encode(new), started_with if journal.restart else encode(old)))
    if new != old:
        diff = text_diff(path, _view(old, path), _view(new, path))
        plan.add(f"{'remove' if new is None else 'write'} {path}", lambda: None, diff)
    if record is None and old_record:
        plan.add(
            f"remove {record_path}", partial(journal.changes.append, Change.of(record_path, old_record, None, 0o600))
        )


def _view(content: bytes | None, path: str) -> str:
    """For the diff. It is made from chosen settings, so it cannot hold a secret."""
    data = Document.parse(content, path).data
    shown = {key: data[key] for key in settings.FLAGS if data.get(key) is not None}
    if "runtimes" in shown:
        shown["runtimes"] = {name: {"path": settings.program_of(entry)} for name, entry in data["runtimes"].items()}
    if "features" in shown:
        shown["features"] = {name: bool(value) for name, value in data["features"].items()}
    return json.dumps(shown, indent=2) + "\n"
