"""Install or upgrade the device plugin's Helm release, only where its chart or values differ."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ..._core.errors import Refused
from ..._core.names import OWNER
from ..._core.plan import Plan
from ..client import kubectl, objects, stored
from ..client.helm import HelmRelease, without_login
from ..client.kubectl import Kubectl
from .charts import MARK, Chart, Values

# No chart reads this value. It holds these settings as JSON, for the runs that leave them out.
RECORD = "managedSettings"
RECORDED = ("helm_values", "image_mirrors", "chart", "sharing", "replicas", "rename_shared")

# A change of these leaves the way in which a pod gets its GPU as it was.
HARMLESS = {RECORD, "securityContext", "service", "tolerations", "patch"}
# Each name that the DRA driver's chart has had contains this.
DRA_CHARTS = "dra-driver"


@dataclass(frozen=True)
class Release(HelmRelease):
    chart: Chart
    version: str
    source: str | None
    """This is a repository's URL, an OCI reference or a path, in place of the chart's own repository."""
    take_over: bool
    record: str = ""
    """These are the settings of this run."""

    @classmethod
    def of(cls, cluster: Kubectl, chart: Chart, params: dict[str, Any]) -> Release:
        name = objects.check_name(params["release"] or chart.name, "a release's name")
        namespace = objects.check_name(params["namespace"] or chart.namespace, "a namespace")
        version = params["chart_version"] or chart.version
        source = params["chart"] or None
        return cls(cluster, params["helm"], name, namespace, chart, version, source, bool(params["take_over"]))

    def recording(self, params: Mapping[str, Any]) -> Release:
        settings = {**{name: params[name] for name in RECORDED}, "chart": without_login(self.source or "")}
        return replace(self, record=json.dumps({"format": stored.FORMAT, **settings}, sort_keys=True))

    @property
    def values(self) -> Values:
        return {key: value for key, value in objects.dig(self.installed, "values", default={}).items() if key != RECORD}

    @property
    def installed_version(self) -> str | None:
        """Return the chart's version, or None if there is no release or it is of another chart."""
        name, _dash, version = str(objects.dig(self.installed, "chart")).partition(f"{self.chart.name}-")
        return version if not name and re.match(r"v?\d", version) else None

    @property
    def settings(self) -> dict[str, Any]:
        """Return the settings of the run that last changed the release, or none if it has no record of them."""
        text = objects.dig(self.installed, "values", RECORD)
        refusal = stored.unreadable(f"The value {RECORD} of the Helm release {self.name}", "remove that value")
        return stored.decode(text, lambda found: {name: found[name] for name in RECORDED}, refusal) if text else {}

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
        """Plan the release. The result `plugin_changed` says whether pods get their GPU in a way not yet verified."""
        plan, found, values = Plan(), self.installed, {**values, RECORD: self.record}
        if found and (DRA_CHARTS in found["chart"]) != (DRA_CHARTS in self.chart.name):
            raise Refused(
                f"The Helm release {self.name} in {self.namespace} is of the chart {found['chart']}, and replacing it "
                f"with {self.chart.name} would take the GPUs from all of its nodes. Give each chart a release of its "
                "own with nvidia_kubernetes_release, or leave that variable out."
            )
        if found and not self.is_ours and not self.take_over:
            raise Refused(
                f"The Helm release {self.name} in {self.namespace} is somebody else's. To replace its values, copy "
                f"what you need from `helm get values {self.address}` into your own, and allow it with take_over."
            )
        self.refuse_if_pending()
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
        summary = f"{'upgrade' if found else 'install'} the release {self.name} with the chart {wanted}"
        diff = {"prepared": "\n  ".join([summary, *map(".".join, changed)])}
        plan.add(summary, partial(self.upgrade, self.reference, values), diff)
        return plan

    def _check_chart(self, values: Values) -> None:
        """Check, before any change, that the chart can be had, is the one asked for, and takes these values."""
        import yaml

        about = yaml.safe_load(self._run("show", "chart", *self.reference).out)
        found = (about["name"], str(about["version"]).lstrip("v"))
        if found != (self.chart.name, self.version.lstrip("v")):
            raise Refused(f"The chart is {' '.join(found)}, and {self.chart.name} {self.version} was asked for.")
        version = kubectl.parse(self.cluster.run("get", "--raw=/version").out)["gitVersion"]
        with kubectl.json_file(values) as path:
            self._run("template", self.name, *self.reference, f"--values={path}", f"--kube-version={version}")

    def plan_uninstall(self) -> Plan:
        plan = Plan()
        if self.is_ours:
            plan.add(f"uninstall the release {self.name}", lambda: self._run("uninstall", self.name))
        return plan


def _differences(old: Any, new: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in dict.fromkeys([*old, *new]):
            yield from _differences(old.get(key), new.get(key), (*path, key))
    elif old != new:
        yield path
