"""One Helm release, installed or upgraded only where its chart or values differ."""

from __future__ import annotations

import contextlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ..._core.commands import Result
from ..._core.errors import GpuError
from ..._core.plan import Plan
from ..client import kubectl, objects
from ..client.kubectl import OWNER, Kubectl
from .charts import MARK, Chart, Values

INSTALL_SECONDS = 600
# No chart reads this value. It holds these settings as JSON, for the runs that leave them out.
RECORD = "managedSettings"
RECORDED = ("helm_values", "image_mirrors", "chart", "sharing", "replicas", "rename_shared")
FORMAT = 1
# A change of these leaves the way in which a pod gets its GPU as it was.
HARMLESS = {RECORD, "securityContext", "service", "tolerations", "patch"}


@dataclass(frozen=True)
class Release:
    cluster: Kubectl
    command: str
    chart: Chart
    name: str
    namespace: str
    version: str
    source: str | None
    """A repository's URL, an OCI reference or a path, in place of the chart's own repository."""
    take_over: bool
    record: str = ""
    """The settings of this run."""

    @classmethod
    def of(cls, cluster: Kubectl, chart: Chart, params: dict[str, Any]) -> Release:
        name = objects.check_name(params["release"] or chart.name, "a release's name")
        namespace = objects.check_name(params["namespace"] or chart.namespace, "a namespace")
        version = params["chart_version"] or chart.version
        source = params["chart"] or None
        return cls(cluster, params["helm"], chart, name, namespace, version, source, bool(params["take_over"]))

    def recording(self, params: Mapping[str, Any]) -> Release:
        settings = {**{name: params[name] for name in RECORDED}, "chart": without_login(self.source or "")}
        return replace(self, record=json.dumps({"format": FORMAT, **settings}, sort_keys=True))

    def _run(self, *words: str) -> Result:
        flags = [*self.cluster.flags("--kube-context"), f"--namespace={self.namespace}"]
        argv = [*kubectl.program(self.command, "gpu_helm"), *words, *flags]
        return kubectl.run(argv, f"helm {words[0]}", timeout=INSTALL_SECONDS)

    @cached_property
    def installed(self) -> dict[str, Any] | None:
        """The last revision, with its values."""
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

    @property
    def values(self) -> Values:
        return {key: value for key, value in objects.dig(self.installed, "values", default={}).items() if key != RECORD}

    @property
    def installed_version(self) -> str | None:
        """None if there is no release, or if it is of another chart."""
        name, _dash, version = str(objects.dig(self.installed, "chart")).partition(f"{self.chart.name}-")
        return version if not name and re.match(r"v?\d", version) else None

    @property
    def settings(self) -> dict[str, Any]:
        """Those of the run that last changed the release. Empty if it has no record of them."""
        text = objects.dig(self.installed, "values", RECORD)
        with contextlib.suppress(ValueError, TypeError, KeyError):
            found = json.loads(text) if text else None
            if found is None or found["format"] == FORMAT:
                return {name: found[name] for name in RECORDED} if found else {}
        raise GpuError(
            f"The value {RECORD} of the Helm release {self.name} is not of format {FORMAT}. Use the release of "
            "gpunode.provision that wrote it, or remove that value."
        )

    def may_exist(self) -> bool:
        """Without asking helm, which a user who never had it install anything need not have."""
        return bool(self.cluster.list("secrets", self.namespace, labels=f"owner=helm,name={self.name}"))

    @property
    def is_ours(self) -> bool:
        return bool(self.installed and self.installed["values"].get(MARK) == OWNER)

    @property
    def reference(self) -> list[str]:
        source = self.source or self.chart.repository
        if source.startswith(("http://", "https://")) and not source.endswith(".tgz"):
            return [self.chart.name, f"--repo={source}", f"--version={self.version}"]
        local = os.path.expanduser(source)
        return [os.path.abspath(local) if os.path.exists(local) else source, f"--version={self.version}"]

    def plan(self, values: Values) -> Plan:
        """The result `plugin_changed` says whether pods will get their GPU in a way that has yet to be proved."""
        plan, found, values = Plan(), self.installed, {**values, RECORD: self.record}
        if found:
            self._check_may_change(found)
        changed = list(_differences(found["values"], values)) if found else []
        wanted = f"{self.chart.name}-{self.version.lstrip('v')}"
        is_current = found and found["status"] == "deployed" and found["chart"].replace("-v", "-") == wanted
        if is_current and not changed:
            return plan
        plan.result["plugin_changed"] = not is_current or any(HARMLESS.isdisjoint(path) for path in changed)
        self._check_chart(values)
        for resource in ("secrets", "daemonsets.apps", "clusterroles.rbac.authorization.k8s.io"):
            self.cluster.require("create", resource, self.namespace, "Helm")
        # Values may hold secrets, so only their names are shown.
        summary = f"{'upgrade' if found else 'install'} the release {self.name} to {wanted}"
        plan.add(summary, lambda: self._upgrade(values), {"prepared": "\n  ".join([summary, *map(".".join, changed)])})
        return plan

    def _check_may_change(self, found: dict[str, Any]) -> None:
        where = f"{self.name} --namespace {self.namespace}"
        if not self.is_ours and not self.take_over:
            raise GpuError(
                f"The Helm release {self.name} in {self.namespace} is somebody else's. To replace its values, "
                f"copy what you need from `helm get values {where}` into your own, and allow it with take_over."
            )
        if found["status"].startswith("pending") or found["status"] == "uninstalling":
            verb = "rollback" if found["status"] in ("pending-upgrade", "pending-rollback") else "uninstall"
            raise GpuError(
                f"The Helm release {self.name} is {found['status']}. If no other helm is at work on it, "
                f"run `helm {verb} {where}`, then run again."
            )

    def _check_chart(self, values: Values) -> None:
        """Before any change: the chart can be had, is the one asked for, and takes these values."""
        import yaml

        about = yaml.safe_load(self._run("show", "chart", *self.reference).out)
        found = (about["name"], str(about["version"]).lstrip("v"))
        if found != (self.chart.name, self.version.lstrip("v")):
            raise GpuError(f"The chart is {' '.join(found)}, and {self.chart.name} {self.version} was asked for.")
        version = kubectl.parse(self.cluster.run("get", "--raw=/version").out)["gitVersion"]
        with kubectl.json_file(values) as path:
            self._run("template", self.name, *self.reference, f"--values={path}", f"--kube-version={version}")

    def _upgrade(self, values: Values) -> None:
        with kubectl.json_file(values) as path:
            self._run("upgrade", self.name, *self.reference, "--install", "--reset-values", f"--values={path}")

    def plan_uninstall(self) -> Plan:
        plan = Plan()
        if self.is_ours:
            plan.add(f"uninstall the release {self.name}", lambda: self._run("uninstall", self.name))
        return plan


def without_login(source: str) -> str:
    return re.sub(r"(?<=://)[^/]*@", "", source)


def _differences(old: Any, new: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in dict.fromkeys([*old, *new]):
            yield from _differences(old.get(key), new.get(key), (*path, key))
    elif old != new:
        yield path
