"""Implement the runtime interface for the system-wide Docker: what daemon.json needs, and a reload or a restart."""

from __future__ import annotations

import contextlib
import json
import os
from dataclasses import replace
from typing import Any, ClassVar

from ...._core import files
from ...._core.errors import GpuError, Refused
from ...._core.plan import text_diff
from ...cdi import previous
from ...gpu import toolkit
from .. import oci_runtime, service
from ..interface import USUAL_CDI_VERSION, ManagedRuntime, Texts
from ..request import Request
from ..transaction.journal import Change, missing_folders
from ..transaction.planning import Description, Transaction
from . import daemon, document, edits, exemption, gpus, settings
from .daemon import Docker, DockerJournal
from .edits import Record
from .settings import Settings

ANSWER_SECONDS = 10
EXPOSURE = (
    "With {} as Docker's default runtime, every container can ask for any GPU: with a cdi.k8s.io/ annotation, or "
    "by setting NVIDIA_VISIBLE_DEVICES as CUDA images do."
)


class DockerRuntime(ManagedRuntime):
    name, label = DockerJournal.KIND, DockerJournal.LABEL
    cdi_versions: ClassVar = {"25.0": "0.6.0", "26.1": USUAL_CDI_VERSION}
    journal = DockerJournal
    result: ClassVar = {"reloaded": False, "version": None, "config_path": None, "runtimes": [], "cdi": False}

    def request(self, params: dict[str, Any]) -> Request:
        return Request.from_params({**params, "default_handler": params["default_runtime"]})

    def plan(self, request: Request, *, check: bool) -> Transaction[DockerJournal]:
        transaction = Transaction(DockerJournal(), warnings=daemon.rootless())
        docker = daemon.find()
        if docker and not docker.is_snap:
            _plan(transaction, docker, request, check)
            return transaction
        transaction.reason = daemon.SNAP if docker else "The node has no system-wide Docker."
        if request.present and (docker or request.required):
            raise Refused(" ".join([transaction.reason, *transaction.warnings]))
        return transaction

    def was_set_up(self) -> bool:
        docker = daemon.find()
        return docker is not None and Record.file(docker.config_path).exists()

    def references(self, *, undone: bool) -> Texts:
        docker = daemon.find()
        if docker is None or docker.is_snap:
            return
        path = docker.config_path
        yield "dockerd's command line", " ".join(docker.service.arguments)
        recorded = Record.load(path) if undone else Record()
        try:
            content = docker.content()
            data = document.parse(content, path)
        except GpuError:
            # With edits of ours in it, the undo refuses such a file, and says what is wrong with it.
            yield path, "" if recorded.claims else files.peek(path)
            return
        yield path, json.dumps(document.parse(edits.undo(content, data, recorded), path), indent=0)
        if docker.service.pid and not undone:
            with contextlib.suppress(GpuError):
                live = settings.running(daemon.info(docker.address(data), ANSWER_SECONDS))
                yield "the running Docker", " ".join(live.runtimes.values())


def _plan(transaction: Transaction[DockerJournal], docker: Docker, request: Request, check: bool) -> None:
    journal, path, arguments = transaction.journal, docker.config_path, docker.service.arguments
    version, recorded = docker.version(), Record.load(path)
    transaction.configured = request.present
    transaction.result.update(version=version, config_path=path)
    try:
        old = docker.content()
        data = document.parse(old, path)
        settings.check_types(data, path)
    except GpuError:
        # A file that we never touched has nothing to undo, whatever is wrong with it.
        if request.present or recorded.claims:
            raise
        return
    before = settings.configured(data, arguments, version)
    if request.present:
        request = replace(request, handlers=exemption.handlers(request.handlers, before.runtimes))
        request = edits.completed(data, arguments, version, request, recorded)
        members, warnings = edits.wanted(data, arguments, version, request, recorded)
        transaction.warnings += warnings
        new, record = edits.apply(old, data, members, recorded) if members else (old, recorded)
        updated = replace(record, enable_cdi=request.enable_cdi)
        if not check:
            oci_runtime.require_binaries(request.handlers)
    else:
        new, updated = edits.undo(old, data, recorded), None
    after = document.parse(new, path)
    goal = settings.configured(after, arguments, version)
    transaction.result.update(runtimes=sorted({settings.STOCK, *goal.runtimes}), cdi=bool(goal.spec_dirs))
    _review(goal, request, recorded)
    transaction.warnings += _exposure(before, goal)

    journal.unit = docker.service.unit or ""
    if docker.service.pid:
        journal.invocation = journal.unit and service.invocation(journal.unit)
        journal.address = docker.address(after)
        toolkit_to_come = check and bool(request.handlers)
        lacks_gpus = request.present and _review_gpus(transaction, docker, version, goal, toolkit_to_come)
        _plan_daemon(transaction, goal, (after, arguments), request, recorded, lacks_gpus=lacks_gpus)
        if lacks_gpus and not journal.restart:
            transaction.warnings.append(gpus.PENDING)
    if new != old or journal.restart or journal.reloads:
        docker.validate(after, version)
    _plan_edit(transaction, Change.of(path, old, new), recorded, updated)
    if journal.reloads:
        transaction.described.append(Description("reload Docker"))
        transaction.result_once_done["reloaded"] = True


def plan_before_install(request: Request, version: str) -> Transaction[DockerJournal]:
    """Foretell the transaction for a Docker that will have started, after the toolkit, with the node's present file."""
    path, recorded = daemon.DEFAULT_CONFIG, Record.load(daemon.DEFAULT_CONFIG)
    old = files.read_bytes(path, document.MAX_BYTES)
    data = document.parse(old, path)
    settings.check_types(data, path)
    before = settings.configured(data, [], version)
    request = replace(request, handlers=exemption.handlers(request.handlers, before.runtimes, to_come=True))
    request = edits.completed(data, [], version, request, recorded)
    members, warnings = edits.wanted(data, [], version, request, recorded)
    new = edits.apply(old, data, members, recorded)[0] if members else old
    goal = settings.configured(document.parse(new, path), [], version)
    _review(goal, request, recorded)
    transaction = Transaction(DockerJournal(unit=daemon.UNIT), True, warnings=[*warnings, *_exposure(before, goal)])
    transaction.result.update(version=version, config_path=path)
    transaction.result.update(runtimes=sorted({settings.STOCK, *goal.runtimes}), cdi=bool(goal.spec_dirs))
    transaction.restart_required = goal.spec_dirs != before.spec_dirs
    transaction.journal.restart = transaction.restart_required and request.restart
    if members:
        diff = text_diff(path, _view(path, old), _view(path, new))
        transaction.described.append(Description(f"write {path}", diff))
    if members and not transaction.journal.restart:
        transaction.described.append(Description("reload Docker"))
    return transaction


def _review(goal: Settings, request: Request, recorded: Record) -> None:
    """Raise Refused if dockerd would not start with these settings, or would not find our spec."""
    if not request.present:
        if goal.default_runtime in _claimed(recorded) and goal.default_runtime not in goal.runtimes:
            raise Refused(
                f"Somebody made {goal.default_runtime} Docker's default runtime, and dockerd would not start without "
                "it. Choose another default, and run again."
            )
    elif goal.spec_dirs and request.enable_cdi and not request.spec_dirs:
        spec: dict[str, Any] = {
            "path": request.spec_path,
            "spec_dirs": [] if "spec_dirs" in request.take_back else None,
        }
        ours = os.path.dirname(previous.completed(spec).target)
        if os.path.realpath(ours) not in map(os.path.realpath, goal.spec_dirs):
            raise Refused(
                f"Docker's cdi-spec-dirs leave out {ours}, so --device would find no GPU. Add that folder, or set "
                "gpu_cdi_spec_dirs to the folders that everything should use, or nvidia_cdi_spec_path to a file in "
                "one of Docker's."
            )


def _review_gpus(
    transaction: Transaction[DockerJournal], docker: Docker, version: str, goal: Settings, toolkit_to_come: bool
) -> bool:
    """Return whether --gpus needs a restart, and warn of what a restart cannot cure."""
    if not (toolkit.ctk() or gpus.hooks(docker.service, version)):
        # In a check of a bare node, this daemon will have started without the toolkit that the handlers need.
        return toolkit_to_come
    try:
        if obstacle := gpus.obstacle(docker.service, version, goal):
            transaction.warnings.append(obstacle)
        return gpus.needs_restart(docker.service, version, transaction.journal.address)
    except GpuError as error:
        transaction.warnings.append(str(error))
        return False


def _exposure(before: Settings, after: Settings) -> list[str]:
    was, becomes = (oci_runtime.is_nvidia(each.runtimes.get(each.default_runtime, "")) for each in (before, after))
    return [EXPOSURE.format(after.default_runtime)] if becomes and not was else []


def _claimed(recorded: Record) -> list[str]:
    return [claim["path"][1] for claim in recorded.claims if claim["path"][0] == "runtimes"]


def _plan_daemon(
    transaction: Transaction[DockerJournal],
    goal: Settings,
    start: tuple[dict[str, Any], list[str]],
    request: Request,
    recorded: Record,
    *,
    lacks_gpus: bool = False,
) -> None:
    """Reload or restart. A reload takes the file's runtimes and default, forgets none, and leaves CDI as it is."""
    journal, (data, arguments) = transaction.journal, start
    info = daemon.info(journal.address)
    live = settings.running(info)
    claimed = {claim["path"][0] for claim in recorded.claims}
    present = request.present
    journal.names = sorted({*request.handlers, *([] if present else _claimed(recorded))})
    if request.default_handler if present else "default-runtime" in claimed or live.default_runtime in journal.names:
        journal.keys.append("default_runtime")
    if (request.enable_cdi and goal.spec_dirs) if present else claimed & {"features", "cdi-spec-dirs"}:
        journal.keys.append("spec_dirs")
    journal.expected = settings.pick(goal, journal.names, journal.keys)
    lagging = {
        key for key, now in settings.pick(live, journal.names, journal.keys).items() if now != journal.expected[key]
    }
    reloadable = {key for key in ("runtimes", "default_runtime") if data.get(key.replace("_", "-")) is not None}
    if service.options(arguments, settings.FLAGS["runtimes"]):
        # A start joins the runtimes of the flags and the file. A reload would keep only the file's.
        reloadable.discard("runtimes")
    if "default_runtime" in lagging - reloadable:
        # The runtime that is still the default could not be dropped.
        reloadable = set()
    if lagging - reloadable or lacks_gpus:
        restores = settings.live_restore(data, arguments)
        transaction.plan_restart(
            request,
            lambda: _harm(info, journal.followers, restores, asked_for=request.required),
            _purpose(lacks_gpus, bool(lagging - reloadable)) if present else "to drop its old settings",
            may_defer=not request.required,
        )
    if not journal.restart and lagging & reloadable:
        journal.reloads = True
        journal.keys = [key for key in journal.keys if key in reloadable]
        journal.names = journal.names if "runtimes" in reloadable else []
        journal.expected = settings.pick(goal, journal.names, journal.keys)


def _purpose(lacks_gpus: bool, lacks_cdi: bool) -> str:
    if lacks_gpus and lacks_cdi:
        return "before --gpus and --device nvidia.com/gpu=N work"
    return "before --gpus works" if lacks_gpus else "before --device nvidia.com/gpu=N works"


def _harm(info: dict[str, Any], followers: list[str], restores: bool, *, asked_for: bool) -> list[str]:
    """Return what a restart would stop. Containers need live-restore now and in the next daemon (`restores`)."""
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


def _plan_edit(
    transaction: Transaction[DockerJournal], change: Change, recorded: Record, updated: Record | None
) -> None:
    journal, path = transaction.journal, change.path
    deferred = recorded.invocation and recorded.invocation == journal.invocation and recorded.written == change.old
    started_with = {path: recorded.started_with} if deferred else {}
    journal.folders = sorted({*recorded.folders, *missing_folders([path])})
    if updated and change.new != change.old:
        updated.folders = journal.folders
        if not journal.restart:
            updated.started_with, updated.invocation = started_with.get(path, change.old), journal.invocation
    note = "record whether CDI is wanted" if recorded.claims and updated != recorded else ""
    transaction.plan_files([change], _view, started_with, Record.file(path), updated, note=note)


def _view(path: str, content: bytes | None) -> str:
    """Return chosen settings of the file for a diff, which so cannot hold a secret."""
    data = document.parse(content, path)
    shown = {key: data[key] for key in settings.FLAGS if data.get(key) is not None}
    if "runtimes" in shown:
        shown["runtimes"] = {name: {"path": settings.program_of(entry)} for name, entry in data["runtimes"].items()}
    if "features" in shown:
        shown["features"] = {name: bool(value) for name, value in data["features"].items()}
    return json.dumps(shown, indent=2) + "\n"
