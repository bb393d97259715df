"""Claims, slices and the stand-in DRA driver on a lab cluster, seen without the collection."""

import re

from . import clusters

DRIVER = GPU_CLASS = "gpu.nvidia.com"
MIG_CLASS = "mig.nvidia.com"
CHART = "dra-driver-nvidia-gpu"
PLUGIN_PODS = f"--selector={CHART}-component=kubelet-plugin"
TEMPLATE = "one-gpu"


def template(name=TEMPLATE, device_class=GPU_CLASS, **request):
    """`request` has further fields of `exactly`, such as `count`."""
    requests = [{"name": "gpu", "exactly": {"deviceClassName": device_class, **request}}]
    return {
        "apiVersion": "resource.k8s.io/v1",
        "kind": "ResourceClaimTemplate",
        "metadata": {"name": name},
        "spec": {"spec": {"devices": {"requests": requests}}},
    }


def pod_spec(node_name=None, template_name=TEMPLATE, **container):
    """For `clusters.pod` and `clusters.deployment`. Without a node's name the pod may run on any."""
    spec = clusters.pod_spec(node_name, resources={"claims": [{"name": "gpu"}]}, **container)
    if node_name is None:
        del spec["affinity"]
    return {**spec, "resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": template_name}]}


def start_pod(cluster, name, node_name=None, device_class=GPU_CLASS):
    """A running pod with a claim on one device."""
    cluster.apply(template(device_class, device_class), clusters.pod(name, pod_spec(node_name, device_class)))
    return cluster.wait_for_pod(name, phases=["Running"])


def devices(cluster, node_name):
    """The attributes of each device in a node's slices, by the device's name."""
    slices = cluster.get("resourceslices", f"--field-selector=spec.nodeName={node_name},spec.driver={DRIVER}")
    return {
        device["name"]: {key: next(iter(value.values())) for key, value in device["attributes"].items()}
        for each in slices
        for device in each["spec"].get("devices") or []
    }


def wait_for_devices(cluster, node_name, count=2):
    """A slice outlasts its driver by 30 seconds, so this does not show that the driver runs."""
    cluster.wait(lambda: len(devices(cluster, node_name)) == count, f"{count} devices in the slices of {node_name}")
    return devices(cluster, node_name)


def plugin_pods(cluster, node_name):
    return cluster.get("pods", "--all-namespaces", PLUGIN_PODS, f"--field-selector=spec.nodeName={node_name}")


def wait_for_plugin(cluster, node_name):
    """kubelet takes up to 90 seconds to try a claim again that came before the driver had registered."""

    def ready():
        pods = [each for each in plugin_pods(cluster, node_name) if "deletionTimestamp" not in each["metadata"]]
        states = [state["ready"] for each in pods for state in each["status"].get("containerStatuses", [])]
        return states and all(states)

    cluster.wait(ready, f"the DRA driver on {node_name}")


def restart_plugin(cluster, node_name):
    """Delete the driver's pod on a node. This does not wait for the next one."""
    cluster.kubectl("delete", "pods", "--all-namespaces", PLUGIN_PODS, f"--field-selector=spec.nodeName={node_name}")


def allocated_uuids(cluster, found):
    """What the scheduler has given to a pod's claims from templates."""
    offered = devices(cluster, found["spec"]["nodeName"])
    claims = [
        cluster.get("resourceclaim", each["resourceClaimName"], f"--namespace={found['metadata']['namespace']}")
        for each in found["status"]["resourceClaimStatuses"]
    ]
    results = [result for claim in claims for result in claim["status"]["allocation"]["devices"]["results"]]
    return {offered[result["device"]]["uuid"] for result in results}


def seen_uuids(cluster, found):
    """The GPUs and MIG devices that nvidia-smi lists in a pod."""
    where = (found["metadata"]["name"], f"--namespace={found['metadata']['namespace']}")
    return set(re.findall(r"UUID: ([^)]+)", cluster.kubectl("exec", *where, "--", "nvidia-smi", "-L").stdout))


def claim_specs(node):
    """The CDI specs of the claims that are prepared on a node."""
    return node.run(f"find /var/run/cdi -name 'k8s.{DRIVER}-claim_*.yaml'").stdout.split()


def assert_has_just_its_gpu(cluster, node, found):
    allocated = allocated_uuids(cluster, found)
    assert len(allocated) == 1
    assert seen_uuids(cluster, found) == allocated
    assert clusters.openable_minors(cluster, found) == {gpu["minor"] for gpu in node.gpus if gpu["uuid"] in allocated}


def link_nvml_by_hand(node):
    """On Debian the driver finds NVML only through a relative link in a folder that it searches."""
    node.run("ln -sfn ../lib/x86_64-linux-gnu/nvidia/current/libnvidia-ml.so.1 /usr/lib64/libnvidia-ml.so.1")


def install_by_hand(cluster, namespace="nvidia-dra", **values):
    """Install the chart with plain Helm, as somebody else would. `values` are its top-level values."""
    values = {"gpuResourcesEnabledOverride": True, "resources": {"computeDomains": {"enabled": False}}, **values}
    where = (f"--namespace={namespace}", "--create-namespace")
    cluster.helm("upgrade", "--install", CHART, cluster.chart(CHART), *where, "--values=-", input=values)
