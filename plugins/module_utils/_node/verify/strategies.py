"""Choose how each of the node's runtimes is checked."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from ..._core.errors import GpuError
from ..cdi.settings import Settings
from ..gpu import toolkit
from ..gpu.roots import DriverRoot
from ..runtimes import needed, owner, paths
from ..runtimes.containerd import daemon, effective
from ..runtimes.containerd.effective import Effective, Handler
from ..runtimes.crio import effective as crio_effective
from ..runtimes.k3s import service
from . import crio, engines, runners
from .obstacles import IdleError, NoHandlerError, PendingError
from .runners import Route

RUNTIMES = ("containerd", "crio", "docker", "k3s", "podman", "rke2")
NONE = "none"
RUN_THE_ROLE = "Run the nvidia_runtime role."
BY_SNIPPET = (
    "{} writes that config itself. Apply the snippet that the nvidia_runtime role prints, or saves in "
    "nvidia_runtime_output_dir, and run again."
)
# Distributions that have no name of their own among RUNTIMES.
NAMED_AS = {"k0s": "containerd", "microk8s": "containerd"}


@dataclass
class Way:
    """How one runtime is checked."""

    runtime: str
    path: str
    runner: runners.Host
    routes: list[Route]
    problems: list[str] = field(default_factory=list)


@dataclass
class Chooser:
    handlers: list[str]
    wanted: list[str]
    """The runtimes to prove. Empty means all that are found, of which one that the node can spare may be skipped."""
    settings: Settings
    bundle: bytes
    root: DriverRoot
    timeout: float
    restart_pending: bool = False
    """Whether the user has put off a restart that this run's changes need."""
    awaiting_restart: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    """Why each runtime that was found is not tried."""
    warnings: list[str] = field(default_factory=list)

    def choose(self) -> list[Way]:
        """The first is that of a containerd, or the host."""
        ways = self._containerds() or [
            Way("host", "host", runners.Host(self.bundle, self.root, self.timeout), [runners.ON_HOST])
        ]
        ways += self._try("crio", self._crio)
        ways += self._try("docker", partial(self._engine, "docker", engines.docker))
        ways += self._try("podman", partial(self._engine, "podman", engines.podman_engine))
        found = {NAMED_AS.get(name, name) for name in [*(way.runtime for way in ways), *self.skipped]}
        for name in sorted({*self.wanted} - found - {NONE}):
            raise GpuError(f"{needed.label(name)} is to be verified, but the node does not have it.")
        return ways

    def skip(self, name: str, error: GpuError) -> None:
        """Note why a runtime is not tried. Raise GpuError if it has to be."""
        cannot = f"{needed.label(name)} cannot be verified. {error}"
        # No restart of ours gives k0s or MicroK8s a handler.
        if self.restart_pending and isinstance(error, NoHandlerError) and name not in NAMED_AS:
            self.awaiting_restart.append(name)
            self.skipped[name] = "It has yet to be restarted."
            return
        if NAMED_AS.get(name, name) in self.wanted:
            raise GpuError(cannot) from None
        if not self.wanted and (why := needed.why_vital(name) if isinstance(error, IdleError) else needed.why(name)):
            raise GpuError(f"{cannot} {why} {needed.LEAVE_OUT}") from None
        self.skipped[name] = str(error)

    def unproved(self, ways: list[Way]) -> list[str]:
        """Return what is wrong with having started containers only in these ways."""
        if self.wanted or self.awaiting_restart:
            return []
        pods = needed.of_kubelet()
        if pods and not any(way.runtime == pods and way.path != "runtime" for way in ways):
            why = "it has CRI turned off" if pods in (way.runtime for way in ways) else "it has not been started"
            return [
                f"kubelet runs its pods on {needed.label(pods)}, but {why}, so no pod gets a GPU. {needed.LEAVE_OUT}"
            ]
        # Only the host, and a containerd that serves nobody but Docker, can be proved without being among these.
        if any(way.path not in ("host", "runtime") for way in ways):
            return []
        present = needed.on_node()
        if not present or any(way.runtime in present for way in ways):
            return []
        reasons = " ".join(f"{needed.label(name)}: {self.skipped.get(name, 'It is not running.')}" for name in present)
        return [
            f"None of the node's container runtimes gave a container a GPU. {reasons} "
            "If its jobs use no containers, set nvidia_runtime_manage to none."
        ]

    def _asked(self, *names: str) -> bool:
        return not self.wanted or any(NAMED_AS.get(name, name) in self.wanted for name in names)

    def _try(self, name: str, make: Callable[[], Way | None]) -> list[Way]:
        try:
            way = make() if self._asked(name) else None
        except GpuError as error:
            self.skip(name, error)
            return []
        return [way] if way else []

    def _containerds(self) -> list[Way]:
        """That of a Kubernetes distribution, then the node's own."""
        rancher = service.find() if self._asked("k3s", "rke2") else None
        if rancher and rancher.problem:
            raise GpuError(f"{rancher.problem} {needed.label(rancher.program)} would not start again with that file.")
        try:
            found = effective.observe_for_pods() if self._asked("containerd", "k3s", "rke2") else None
        except GpuError as error:
            name = (daemon.distribution() or "containerd").lower()
            if name in RUNTIMES and self._asked(name):
                raise
            self.skip(name, error)
            found = effective.observe() if self._asked("containerd") else None
        ways = []
        if found and found.distribution:
            name = found.distribution.lower()
            if self._asked(name):
                _require_running(found)
            ways += self._try(name, partial(self._containerd, name, found))
            found = effective.observe() if self._asked("containerd") else None
        if found and self._asked("containerd"):
            try:
                ways.append(self._containerd("containerd", found))
            except NoHandlerError as error:
                if not self.restart_pending:
                    raise
                self.skip("containerd", error)
        return ways

    def _containerd(self, runtime: str, containerd: Effective) -> Way:
        _require_running(containerd)
        runner = runners.Containerd(self.bundle, self.root, self.timeout, containerd)
        if not containerd.cri_enabled:
            wrapper = Handler("io.containerd.runc.v2", toolkit.CDI_WRAPPER, {})
            return Way(runtime, "runtime", runner, [self._route(toolkit.CDI_WRAPPER, wrapper)])
        way = Way(runtime, "handler", runner, [])
        for name in self.handlers:
            handler, live = containerd.handlers.get(name), (containerd.live_handlers or {}).get(name)
            if handler is None:
                cure = BY_SNIPPET.format(containerd.distribution) if runtime in NAMED_AS else RUN_THE_ROLE
                raise NoHandlerError(f"{containerd.config_path} gives containerd no handler {name}. {cure}")
            if live is None or not paths.same(live.binary, handler.binary):
                stale = f"The running containerd does not offer the handler {name} as configured: restart it."
                if self.restart_pending:
                    raise NoHandlerError(stale)
                way.problems.append(stale)
            way.routes.append(self._route(name, handler))
        return way

    def _crio(self) -> Way | None:
        found = crio_effective.observe()
        if found is None:
            return None
        if found.live_handlers is None:
            raise GpuError("It does not answer.") if found.running else IdleError("It is not running. Start it.")
        way = Way("crio", "binary", crio.Binary(self.bundle, self.root, self.timeout), [])
        for name in self.handlers:
            if name not in found.live_handlers:
                lack = f"The running daemon has no handler {name}."
                if name in found.handlers:
                    raise PendingError(f"{lack} Restart it.")
                cure = BY_SNIPPET.format("OpenShift") if owner.find() == "openshift" else RUN_THE_ROLE
                raise GpuError(f"{lack} {cure}")
            way.routes.append(self._route(f"crio {name}", Handler("oci", found.live_handlers[name], {})))
        return way

    def _engine(self, name: str, find: Callable[..., engines.Found | None]) -> Way | None:
        found = find(self.settings, self.bundle, self.root, self.timeout)
        if found is None:
            return None
        self.warnings += found.warnings
        return Way(name, "engine", found.engine, found.routes)

    def _route(self, name: str, handler: Handler) -> Route:
        is_cdi = name.endswith("-cdi") or os.path.basename(handler.binary).endswith(".cdi")
        strategies = self.settings.name_strategies
        return Route(name, handler, strategies[0] if is_cdi and "uuid" not in strategies else "uuid")


def _require_running(containerd: Effective) -> None:
    if not containerd.running:
        name = containerd.distribution or "containerd"
        raise GpuError(f"{name} is installed but not running, so no container can get a GPU. Start it.")
