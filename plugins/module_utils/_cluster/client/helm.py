"""Read and change one Helm release with the helm command."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..._core.commands import Result
from ..._core.errors import GpuError, Refused
from . import kubectl
from .kubectl import Kubectl

INSTALL_SECONDS = 600


@dataclass(frozen=True)
class HelmRelease:
    cluster: Kubectl
    command: str
    name: str
    namespace: str

    @property
    def address(self) -> str:
        return f"{self.name} --namespace {self.namespace}"

    def _run(self, *words: str) -> Result:
        flags = [*self.cluster.flags("--kube-context"), f"--namespace={self.namespace}"]
        argv = [*kubectl.program(self.command, "gpu_helm"), *words, *flags]
        return kubectl.run(argv, f"helm {words[0]}", timeout=INSTALL_SECONDS)

    @cached_property
    def installed(self) -> dict[str, Any] | None:
        """Return the last revision, with its values."""
        try:
            history = kubectl.parse(self._run("history", self.name, "--max=1", "--output=json").out)
        except GpuError as error:
            if "release: not found" in str(error):
                return None
            raise
        if not history or history[-1]["status"] == "uninstalled":
            return None
        values = kubectl.parse(self._run("get", "values", self.name, "--output=json").out)
        return {**history[-1], "values": values or {}}

    def may_exist(self) -> bool:
        """Return whether it may exist, without asking helm, which a user who never installed with it need not have."""
        return bool(self.cluster.list("secrets", self.namespace, labels=f"owner=helm,name={self.name}"))

    def refuse_if_pending(self) -> None:
        state = self.installed["status"] if self.installed else ""
        if state.startswith("pending") or state == "uninstalling":
            verb = "rollback" if state in ("pending-upgrade", "pending-rollback") else "uninstall"
            raise Refused(
                f"The Helm release {self.name} is {state}. If no other helm is at work on it, "
                f"run `helm {verb} {self.address}`, then run again."
            )

    def upgrade(self, chart: Sequence[str], values: Mapping[str, Any]) -> None:
        with kubectl.json_file(values) as path:
            self._run("upgrade", self.name, *chart, "--install", "--reset-values", f"--values={path}")


def without_login(source: str) -> str:
    return re.sub(r"(?<=://)[^/]*@", "", source)
