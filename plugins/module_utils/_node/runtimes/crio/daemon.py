"""Find the node's CRI-O, put questions to it, and tell what its restart would stop."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass

from ...._core import commands, files, versions
from ...._core.errors import Refused
from ...formats import unix_http
from ...host import processes, systemd
from .. import service
from ..service import Service
from . import config
from .config import Settings

UNIT = "crio.service"
ANSWER_SECONDS = 30
_VERBS = ("--version", "--help", "check", "config", "publish", "status", "version", "wipe")


@dataclass(frozen=True)
class Crio:
    service: Service

    @property
    def main(self) -> str:
        """Return the main file, or an empty string where CRI-O is told to read none."""
        return self._path("/etc/crio/crio.conf", "config", "c")

    @property
    def folder(self) -> str:
        return self._path("/etc/crio/crio.conf.d", "config-dir", "d")

    @property
    def drop_in(self) -> str:
        return os.path.join(self.folder, config.DROP_IN)

    @property
    def check_command(self) -> list[str]:
        """Return the command that validates the files. A main file that is named has to exist."""
        main = self.main if os.path.exists(self.main) else ""
        return [self.service.executable, f"--config={main}", f"--config-dir={self.folder}", "config"]

    def version(self) -> str:
        return self.service.version()

    def given(self, name: str, *aliases: str) -> list[str]:
        """Return the values of a flag, or of the variable that stands for it. They outrank every file."""
        variable = self.service.environment.get("CONTAINER_" + name.upper().replace("-", "_"))
        return self.service.options(name, *aliases) or ([] if variable is None else [variable])

    def settings(self, sources: dict[str, bytes], version: str) -> Settings:
        found = config.merge(sources, version)
        if default := self.given("default-runtime"):
            found.default_handler, found.origins["default_runtime"] = default[-1], "crio's command line"
        if folders := self.given("cdi-spec-dirs"):
            found.spec_dirs, found.origins["cdi_spec_dirs"] = ",".join(folders).split(","), "crio's command line"
        for name, binary, *_rest in (f"{entry}:".split(":") for entry in self.given("runtimes") if entry):
            found.handlers[name], found.origins[name] = {"runtime_path": binary}, "crio's command line"
        found.address = [found.address, *self.given("listen")][-1]
        for key, path in found.version_files.items():
            found.version_files[key] = self._path(path, key.replace("_", "-"))
        return found

    def _path(self, default: str, *names: str) -> str:
        path = [default, *self.given(*names)][-1]
        return path and self.service.path(path)


def find() -> Crio | None:
    found = service.find("crio", UNIT, _VERBS)
    return Crio(found) if found else None


def running(address: str, seconds: float = ANSWER_SECONDS, alive: Callable[[], None] = lambda: None) -> Settings:
    """Return the daemon's settings. It drops a handler that it finds invalid, so only they tell what pods can use."""
    found = Settings()
    found.update(unix_http.get(address, "/config", seconds, alive), "CRI-O's answer")
    return found


def validate(command: list[str]) -> None:
    result = commands.run(command, check=False)
    if result.code:
        raise Refused(f"crio does not accept its config: {result.reason.splitlines()[-1]}")


def harm_of_restart(unit: str, followers: list[str], goal: Settings, version: str) -> list[str]:
    """Return what a restart would stop. Containers outlive CRI-O, unless their monitors are in its unit."""
    harm = [f"restart {name}, which depends on it" for name in followers if name != "kubelet.service"]
    inside = [each for each in processes.containers() if f"/{unit}" in files.peek(f"/proc/{each.pid}/cgroup")]
    if inside and systemd.show([unit], "KillMode")[unit]["KillMode"] not in ("process", "none"):
        harm.append(f"stop {len(inside)} container(s) whose conmon runs in {unit}")
    return harm + _wipe(goal, version)


def _wipe(goal: Settings, version: str) -> list[str]:
    """Say so if CRI-O would remove all pods, as it does unless its version files name its own minor version."""
    for path in filter(None, goal.version_files.values()):
        last = versions.find(files.peek(path))
        if versions.key(last or "")[:2] == versions.key(version)[:2]:
            continue
        if processes.containers() or any(each.name == "conmonrs" for each in processes.running()):
            return [f"remove every pod, because CRI-O {version} is installed and {path} names {last or 'no version'}"]
    return []
