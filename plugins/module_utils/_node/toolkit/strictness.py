"""Close the ways by which a pod can take a GPU that it was not allocated, once nothing on the node relies on them."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field

from ..._core import commands, consent, versions
from ..._core.errors import GpuError, Refused
from ..._core.plan import Plan
from ..cdi import previous
from ..gpu import toolkit
from ..host import processes
from ..runtimes import allocation, device_plugin, kubelet, pod_runtime
from ..runtimes.containerd_shared import pod_annotations
from ..runtimes.docker import exemption
from ..runtimes.plugin_settings import CDI_PREFIX, NEEDED_VALUES, OPT_OUT
from . import config, docker_programs, wrapper

PLUGIN, DOCKER = AWAITED = ("plugin", "docker")
# The kernel cuts a name to 15 characters.
DRA_PROCESS = "gpu-kubelet-plu"
ADVICE = (
    f"Pods on this node now reach only the GPUs that they are allocated. Its device plugin will need {NEEDED_VALUES}."
)
REMEDIES = (
    f"Give the plugin {NEEDED_VALUES}; site does that when the cluster is named and nvidia_kubernetes_install=true. "
    f"Or {OPT_OUT}."
)


@dataclass(frozen=True)
class Decision:
    settings: config.Settings
    pending: list[str] = field(default_factory=list)
    """These have to be adapted before the node becomes strict."""
    advice: str = ""


def decide(strategy: str, asked: bool | None, allow_disruption: bool, wait_for: Collection[str]) -> Decision:
    """Return the toolkit's settings. `wait_for` names what the play has yet to adapt; other obstacles are refused."""
    strict = allocation.wanted(asked)
    settings = {**config.switches(strategy, strict), **annotation_prefixes(strategy, strict)}
    if not strict or toolkit.needs_privilege() or not allocation.has_kubelet():
        return Decision(settings)
    obstacle = _plugin_obstacle(insisted=bool(asked))
    if obstacle and PLUGIN not in wait_for:
        raise Refused(f"{obstacle} {REMEDIES}")
    require_no_pod_loses_its_gpu(allow_disruption)
    if DOCKER not in wait_for:
        _require_that_docker_keeps_its_gpus()
    if pending := [name for name, found in ((PLUGIN, obstacle), (DOCKER, exemption.lacking())) if found]:
        return Decision({name: value for name, value in settings.items() if name != toolkit.ACCEPT_VARIABLE}, pending)
    is_served = PLUGIN in wait_for or device_plugin.is_registered() or _has_dra_driver()
    return Decision(settings, advice="" if is_served else ADVICE)


def _has_dra_driver() -> bool:
    """Return whether NVIDIA's DRA driver runs. It and its claims take nothing from NVIDIA's runtime."""
    return any(process.name == DRA_PROCESS for process in processes.running())


def plan_pending(allow_disruption: bool) -> Plan:
    """Plan the setting that `decide` left pending. The caller has seen to the plugin."""
    if not toolkit.needs_privilege():
        require_no_pod_loses_its_gpu(allow_disruption)
        _require_that_docker_keeps_its_gpus()
    settings: config.Settings = {toolkit.ACCEPT_VARIABLE: False}
    result = wrapper.plan(settings, spec_dirs := previous.wrapper_spec_dirs(None))
    result.extend(docker_programs.plan(settings, spec_dirs, str(wrapper.runtime())))
    return result


def _require_that_docker_keeps_its_gpus() -> None:
    if names := exemption.lacking():
        raise Refused(
            f"Under strict allocation, Docker's runtime {names[0]} would give containers no GPU. Run site, which first "
            f"gives it a config of its own unless nvidia_runtime_manage leaves docker out, or {OPT_OUT}."
        )


def _plugin_obstacle(*, insisted: bool) -> str | None:
    """Return why the plugin is not ready. A user who insists vouches for a plugin that cannot be read."""
    try:
        runtime = pod_runtime.observe(kubelet.on_host())
        found, doubt = device_plugin.find(runtime), "the container runtime shows none"
    except GpuError as error:
        found, doubt = [], f"the container runtime cannot be asked ({error})"
    for plugin in found:
        if reason := plugin.under_strictness(runtime):
            return f"The device plugin in the pod {plugin.pod} {reason}."
    unread = [plugin.pod for plugin in found if not plugin.settings.tells_strategy]
    if insisted or not (unread or (not found and device_plugin.is_registered() and not _has_dra_driver())):
        return None
    cause = f"the config file in the pod {unread[0]} cannot be read" if unread else doubt
    return (
        f"This node has a device plugin, but {cause}, so it cannot be told whether strict allocation would take the "
        "GPUs from it. If it would not, set gpu_strict_allocation=true. If it would, there are two ways on."
    )


def require_no_pod_loses_its_gpu(allow_disruption: bool) -> None:
    pods = [] if allow_disruption else device_plugin.pods_served_by_variable()
    if pods:
        raise Refused(
            f"{len(pods)} pod(s), such as the one with the UID {pods[0]}, got their GPU by NVIDIA_VISIBLE_DEVICES, and "
            "under strict allocation would lose it when a container restarts. "
            f"{consent.disruption_advice()} Or {OPT_OUT}."
        )


def annotation_prefixes(strategy: str, strict: bool | None) -> config.Settings:
    """Return the prefixes of the annotations that NVIDIA's runtime acts on. It does so whatever a pod's privileges.

    Only a containerd that leaves a plugin's annotations to the handler needs one. CRI-O reads those itself, and passes
    on the annotations that a pod's author wrote.
    """
    if not (allocation.has_kubelet() or commands.which("crio")):
        return {}
    try:
        runtime = pod_runtime.observe(kubelet.on_host())
    except GpuError:
        # The role that sets up the runtime names the cause.
        return {}
    if runtime.name == "containerd" and not runtime.handlers:
        # It is stopped, so its handlers are not known.
        return {}
    needed = strategy == "cdi-annotations" or pod_annotations.reaching_cdi(runtime.plugin_annotations)
    by_pods = pod_annotations.reaching_cdi(runtime.pod_annotations)
    relied_on = needed and runtime.name == "containerd" and versions.key(runtime.version or "2") < (1, 7)
    if relied_on and by_pods and strict:
        raise Refused(
            f"An NVIDIA handler has the pod_annotations {', '.join(by_pods)}, with which any pod can ask for any GPU, "
            f"and containerd {runtime.version} needs the handler to act on a plugin's annotations. Remove them, since "
            f"a plugin needs only container_annotations. Or {OPT_OUT}."
        )
    if not needed or runtime.name == "crio" or (by_pods and not relied_on):
        return {toolkit.PREFIXES: []}
    return {} if config.current(toolkit.PREFIXES) != [] else {toolkit.PREFIXES: [CDI_PREFIX]}
