"""Refuse the clusters, nodes and settings with which NVIDIA's DRA driver cannot work."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..._core import versions
from ..._core.errors import Refused
from ..._node.runtimes.plugin_settings import stated
from ..client import kubectl as client
from ..client.kubectl import Kubectl
from ..client.objects import dig
from ..device_plugin import plugins, previous_run, support
from ..device_plugin.charts import Values
from ..device_plugin.provision import Observed
from ..device_plugin.support import Support
from ..nodes.dra_drivers import DraDriver
from ..nodes.hosts import Host, grouped, listing

KUBERNETES = "1.34.2"
DRIVER = "565"
COMPUTE_DOMAINS_DRIVER = "570.158.01"
HOST_MANAGED = "hostManaged"


@dataclass(frozen=True)
class Features:
    """These are the options of a DRA driver that ask more of a node."""

    compute_domains: bool
    host_managed_imex: bool
    dynamic_mig: bool

    @classmethod
    def of_values(cls, values: Values) -> Features:
        domains = dig(values, "resources", "computeDomains")
        dynamic = str(dig(values, "featureGates", "DynamicMIG")).lower() == "true"
        return cls(bool(dig(domains, "enabled")), dig(domains, "imex", "mode") == HOST_MANAGED, dynamic)

    @classmethod
    def of_driver(cls, driver: DraDriver) -> Features:
        dynamic = "dynamicmig=true" in (setting(driver, "FEATURE_GATES") or "").lower().split(",")
        return cls(driver.serves_compute_domains, setting(driver, "IMEX_MODE") == HOST_MANAGED, dynamic)


def setting(driver: DraDriver, name: str) -> str | None:
    return next(filter(None, (stated(each, name) for each in driver.spec["containers"])), None)


def _is_before(version: str | None, first: str) -> bool:
    return bool(version) and versions.key(str(version)) < versions.key(first)


def require_server(kubectl: Kubectl) -> None:
    version = versions.find(client.parse(kubectl.run("get", "--raw=/version").out)["gitVersion"])
    if _is_before(version, KUBERNETES):
        raise Refused(
            f"The cluster runs Kubernetes {version}, and the DRA driver takes {KUBERNETES}. Upgrade the cluster, or "
            "keep the device plugin."
        )


def require_settings(asked: Mapping[str, Any]) -> None:
    """Raise Refused for a setting of the device plugin that the DRA driver would pass over."""
    if asked["sharing"] not in (None, "none"):
        raise Refused(
            f"The DRA driver cannot honour nvidia_kubernetes_sharing={asked['sharing']}: under DRA, pods share a GPU "
            "by naming one claim. Remove the variable, or keep these nodes on the device plugin."
        )
    if asked["mig_strategy"] not in ("auto", "mixed"):
        raise Refused(
            f"The DRA driver cannot honour nvidia_kubernetes_mig_strategy={asked['mig_strategy']}: it publishes each "
            "MIG instance with its profile. Remove the variable, or keep these nodes on the device plugin."
        )


def refuse_lost_sharing(asked: Mapping[str, Any], seen: Observed) -> None:
    """Raise Refused if a move would end the sharing of these nodes' GPUs, and the user has not said so."""
    for plugin in plugins.on(seen.found, seen.matched):
        if plugin.is_hami:
            served = [name for name in seen.matched if name in plugin.pods]
            raise Refused(
                f"HAMi ({plugin}) shares the GPUs of {listing(served)}, and the DRA driver cannot honour its limits. "
                "Remove HAMi from these nodes first."
            )
    sharing = [name for name in seen.matched if previous_run.sharing_on(name, None, seen.found, by_labels=False)]
    if sharing and asked["sharing"] is None:
        raise Refused(
            f"The device plugin shares the GPUs of {listing(sharing)}, and the DRA driver would give each to one "
            "claim. Set nvidia_kubernetes_sharing=none to accept that."
        )


def require_nodes(seen: Observed, features: Mapping[str, Features]) -> None:
    """Raise Refused for what no run of `site` mends. `features` are those of the driver that each node will have."""
    limits = ((name, _limit(host, seen.supports[name], features[name])) for name, host in seen.matched.items())
    if found := grouped(limits):
        raise Refused(" ".join(f"The DRA driver cannot work on {phrase}." for phrase in found))


def _limit(host: Host, node: Support, features: Features) -> str | None:
    driver = host.info["driver_version"] or versions.find(host.planned.get("driver_version") or "")
    first = COMPUTE_DOMAINS_DRIVER if features.compute_domains else DRIVER
    if _is_before(node.kubelet, KUBERNETES):
        return f"kubelet {node.kubelet} is too old; it takes {KUBERNETES}"
    if _is_before(driver, first):
        return f"the NVIDIA driver {driver} is too old; run the playbook upgrade for {first} or later first"
    if problem := dig(host.info, "dra_link", "problem"):
        return str(problem)
    if node.runtime == "docker":
        return "its kubelet uses Docker; it takes containerd or CRI-O"
    # The driver's specs list a group wherever a device is not open to everybody.
    if node.before(support.GROUPS_IN_SPECS):
        needed = support.GROUPS_IN_SPECS[str(node.runtime)]
        return f"{node.runtime} {node.version} is too old for the CDI specs of claims; it takes {needed}"
    if features.compute_domains and not features.host_managed_imex and _has_imex(host):
        return (
            "compute domains run their own IMEX daemon, and the host has nvidia-imex.service; set "
            "nvidia_imex_enabled=false or disable the unit, or turn resources.computeDomains.enabled off"
        )
    return None


def _has_imex(host: Host) -> bool:
    planned = host.planned.get("imex")
    return bool(host.info.get("imex") if planned in (None, "") else planned)


def refuse_lost_instances(seen: Observed, features: Mapping[str, Features]) -> None:
    """Raise Refused if a driver that makes MIG instances itself is about to start on a node that has some."""
    own = {name for driver in seen.gpu_drivers if Features.of_driver(driver).dynamic_mig for name in driver.pods}
    losing = [name for name, node in seen.own.items() if features[name].dynamic_mig and node.mig_profiles]
    if names := [name for name in losing if name not in own]:
        raise Refused(
            f"With the feature gate DynamicMIG, the DRA driver would destroy the MIG instances of {listing(names)} "
            "when it starts. Turn the gate off, or remove the instances first."
        )


def gaps(seen: Observed, features: Mapping[str, Features]) -> list[str]:
    """Return what has yet to be set up on the nodes."""
    found = ((name, _gap(host, seen.supports[name], features[name])) for name, host in seen.matched.items())
    return [f"The DRA driver does not work on {phrase}." for phrase in grouped(found)]


def _gap(host: Host, node: Support, features: Features) -> str | None:
    if not node.injects:
        return "CDI is off in its runtime; run site with nvidia_runtime_enable_cdi=true"
    if node.reads_plugin_specs is False:
        return (
            f"its runtime does not read {support.PLUGIN_SPEC_DIR}, where the driver writes; add it to gpu_cdi_spec_dirs"
        )
    if features.compute_domains and features.host_managed_imex and not _has_imex(host):
        return f"the IMEX mode is {HOST_MANAGED}, and the host does not run nvidia-imex.service; start it"
    return None
