"""Render test pods, and tell what their state says."""

from __future__ import annotations

import base64
import io
import re
import zipfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from ..._core.names import OWNER
from ..._node.runtimes import oci_runtime
from ..._node.runtimes.plugin_settings import CDI_PREFIX, OPT_OUT
from ..._node.verify import verdict
from ..._node.verify.verdict import FAILED, PROVED, Verdict
from ..client import objects, status
from ..client.kubectl import Object
from ..client.objects import dig, has_labels, name_of
from ..device_plugin.support import Support
from ..nodes.hosts import Host
from ..nodes.sharing import GPU
from ..nodes.slices import Device
from .claims import REQUEST, Claim

PYTHON_IMAGE = "docker.io/library/python:3.13.7-slim-trixie"
VARIABLE = "NVIDIA_VISIBLE_DEVICES"
RUN_LABEL = f"{OWNER}/verify"
# This is on the PriorityClass of a run that has made claims.
CLAIMS_LABEL = f"{OWNER}/verify-claims"
# The report goes into the pod's status, so reading it needs neither logs nor a route from the API server to the node.
START = """\
import base64, os, sys
archive = os.memfd_create("probe")
os.write(archive, base64.b64decode(os.environ["PROBE"]))
sys.path.insert(0, f"/proc/self/fd/{archive}")
import probe
with open("/dev/termination-log", "w") as sys.stdout:
    probe.main(*sys.argv[1:])
sys.stdout = sys.__stdout__
"""
# It only lists the device nodes, so a GPU that it gets by mistake is not touched.
LIST_DEVICES = """\
import json, os
with open("/dev/termination-log", "w") as log:
    json.dump({"nodes": sorted(name for name in os.listdir("/dev") if name.removeprefix("nvidia").isdigit())}, log)
"""
UNPROVED = "unproved"
"""No pod could ask for a GPU, so nothing is known of the way to it."""
HOPELESS = ("InvalidImageName", "ErrImageNeverPull", "ImagePullBackOff", "CreateContainerConfigError")


@dataclass(frozen=True)
class Probe:
    """A probe is one pod that asks one node for one device, or that tries to get GPUs without asking."""

    node: str
    resource: str | None
    runtime_class: str | None
    context: bool
    memory_mib: int | None = None
    """This is the share to ask HAMi for."""
    device: str | None = None
    """A pod without a resource names this device to the handler, with CAP_SYS_ADMIN."""
    claim: Claim | None = None
    """With this, the pod asks through DRA, and `resource` is a DeviceClass."""
    cheats: bool = True
    """Without this, a pod that asks for nothing does not try to take anything either."""

    @property
    def tests_isolation(self) -> bool:
        return not (self.resource or self.device)


def payload(bundle: bytes) -> str:
    """Return the probe and pynvml, small enough for one environment variable."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(bundle)) as source, zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as target:
        for path, name in verdict.PROBE_FILES.items():
            target.writestr(name, source.read(path))
    return base64.b64encode(buffer.getvalue()).decode()


def priority_class(run: str, with_claims: bool) -> Object:
    """Return a class that never preempts. Any other would let the scheduler evict a pod to make room."""
    item = objects.make("scheduling.k8s.io/v1", "PriorityClass", run, value=0, preemptionPolicy="Never")
    item["metadata"]["labels"].update({RUN_LABEL: run, **({CLAIMS_LABEL: "true"} if with_claims else {})})
    return item


def pod(probe: Probe, name: str, run: str, namespace: str, image: str, code: str, seconds: int) -> Object:
    """Return a pod for the scheduler, which HAMi requires. Unless it names a device, it meets the restricted level.

    Its claim, if it has one, comes from the template of its own name.
    """
    limits = {str(probe.resource): 1, **({"nvidia.com/gpumem": probe.memory_mib} if probe.memory_mib else {})}
    on_node = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [probe.node]}]}
    container: Object = {
        "name": "probe",
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "command": ["python3", "-c", START, "allocated", "context" if probe.context else "no-context"],
        "env": [{"name": "PROBE", "value": code}, {"name": "NVIDIA_DRIVER_CAPABILITIES", "value": "compute,utility"}],
        "resources": {"limits": limits} if probe.resource else {},
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    if probe.tests_isolation:
        variables = [{"name": VARIABLE, "value": "all"}] if probe.cheats else []
        container.update(command=["python3", "-c", LIST_DEVICES], env=variables)
    if probe.device:
        container["env"].append({"name": VARIABLE, "value": probe.device})
        container["securityContext"] = {"capabilities": {"drop": ["ALL"], "add": ["SYS_ADMIN"]}}
    spec = {
        **({"runtimeClassName": probe.runtime_class} if probe.runtime_class else {}),
        "restartPolicy": "Never",
        "priorityClassName": run,
        "activeDeadlineSeconds": seconds,
        "terminationGracePeriodSeconds": 1,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "affinity": {
            "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [on_node]}}
        },
        "tolerations": [{"operator": "Exists"}],
        "securityContext": {"runAsNonRoot": True, "runAsUser": 65534, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container],
    }
    if probe.claim:
        container["resources"] = {"claims": [{"name": REQUEST}]}
        spec["resourceClaims"] = [{"name": REQUEST, "resourceClaimTemplateName": name}]
    item = objects.make("v1", "Pod", name, namespace, spec=spec)
    # A service mesh's sidecar would keep the pod from ending.
    item["metadata"]["labels"].update({RUN_LABEL: run, "sidecar.istio.io/inject": "false"})
    if probe.tests_isolation and probe.cheats:
        # HAMi's webhook can overwrite the variable, and any pod may opt out of it.
        item["metadata"]["labels"]["hami.io/webhook"] = "ignore"
        item["metadata"]["annotations"] = {f"{CDI_PREFIX}gpu-verify": f"{GPU}=all"}
    return item


def _state(item: Object) -> Object:
    statuses = dig(item, "status", "containerStatuses", default=[])
    return next((each["state"] for each in statuses if each["name"] == "probe"), {})


def report(item: Object) -> Object | None:
    return verdict.read(dig(_state(item), "terminated", "message", default=""))


def was_turned_away(item: Object) -> bool:
    """Return whether kubelet has yet to get a new plugin's devices, or HAMi's webhook has yet to answer."""
    if "Insufficient nvidia.com/gpumem" in (status.unschedulable(item) or ""):
        return True
    reason = dig(item, "status", "reason", default="")
    return bool(reason == "UnexpectedAdmissionError" or reason.startswith("OutOf"))


def outcome(probe: Probe, item: Object) -> Verdict | None:
    """Return the verdict, or None while the pod may yet run."""
    state, told = _state(item), report(item)
    if told and probe.claim and probe.claim.chosen:
        return _of_claim(probe.claim.chosen, told)
    if told:
        return (
            _of_isolation(probe, told["nodes"]) if probe.tests_isolation else verdict.judge_pod(told, probe.memory_mib)
        )
    if re.search(r"Insufficient (cpu|memory|ephemeral)|Too many pods", status.unschedulable(item) or ""):
        return Verdict(UNPROVED, "it has no room for another pod")
    waiting = state.get("waiting", {})
    hopeless = waiting.get("reason") in HOPELESS or "CDI" in waiting.get("message", "")
    if "terminated" in state or hopeless or (dig(item, "status", "phase") == "Failed" and not was_turned_away(item)):
        return Verdict(FAILED, f"the test pod did not run: {status.trouble(item)}")
    return None


def _of_claim(device: Device, told: Object) -> Verdict:
    allocated = f"the pod's claim was allocated {device.name}" + (f" ({device.uuid})" if device.uuid else "")
    if not told["nodes"]:
        return Verdict(FAILED, f"{allocated}, and the pod got no GPU: is CDI on in the container runtime?")
    if device.uuid and told.get("visible") and told["visible"] != [device.uuid]:
        return Verdict(FAILED, f"{allocated}, and the pod got {', '.join(told['visible'])}")
    return verdict.judge_pod(told, None)


def _of_isolation(probe: Probe, nodes: list[str]) -> Verdict:
    if not nodes:
        return Verdict(PROVED)
    if not probe.cheats:
        return Verdict(
            FAILED,
            f"a pod with no claim got /dev/{nodes[0]}; see whether its image sets {VARIABLE}, and what the runtime's "
            "default handler adds",
        )
    runtime = f"the class {probe.runtime_class}" if probe.runtime_class else "no class"
    return Verdict(
        FAILED,
        f"a pod with {runtime} and no GPU request got /dev/{nodes[0]} by {VARIABLE} or a CDI annotation; set the node "
        f"up again, remove that handler if it is somebody else's, or {OPT_OUT}",
    )


def for_isolation(
    nodes: Mapping[str, Object],
    hosts: Mapping[str, Host | None],
    in_use: Mapping[str, Collection[str]],
    classes: Sequence[Object],
    strict: bool | None,
) -> list[Probe]:
    """Return one for each way to NVIDIA's runtime on each node, unless the user has declined strict allocation.

    `in_use` has the classes with which pods are known to start on each node.
    """
    known = {name: _known(node, hosts.get(name)) for name, node in nodes.items()}
    # A node that no run has described is taken to be like the others.
    usually = any(node.strictness_declined for node in known.values())
    probes = []
    for name, node in nodes.items():
        declined = usually if known[name].strictness_declined is None else known[name].strictness_declined
        if not declined if strict is None else strict:
            handlers = _handlers(node, known[name], hosts.get(name), in_use[name])
            usable = (item for item in classes if item["handler"] in handlers and _reaches(item, node))
            by_handler: dict[str, str | None] = {item["handler"]: name_of(item) for item in usable}
            routes = [*by_handler.values(), *([None] if known[name].nvidia_is_default else [])]
            probes += [Probe(name, None, route, context=False) for route in routes]
    return probes


def _known(node: Object, host: Host | None) -> Support:
    return Support.of_host(host.info) if host else Support.recorded(node)


def _handlers(node: Object, known: Support, host: Host | None, in_use: Collection[str]) -> list[str]:
    """Return the handlers that the node is known to have. A pod with another would never start."""
    if host:
        return [name for name, binary in host.info["runtime"]["handlers"].items() if oci_runtime.is_nvidia(binary)]
    if known.handler:
        return list(objects.CLASSES)
    # Such as a node of a GKE pool. kubelet lists the handlers from version 1.30 on, with containerd 2 or CRI-O.
    listed = [each.get("name") for each in dig(node, "status", "runtimeHandlers", default=[])]
    return [name for name in objects.CLASSES if name in listed or name in in_use]


def _reaches(runtime_class: Object, node: Object) -> bool:
    return has_labels(node, dig(runtime_class, "scheduling", "nodeSelector", default={}))
