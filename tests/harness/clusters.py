"""Run the collection against a lab cluster, and watch its pods without the collection."""

import json
import tempfile
from pathlib import Path

from lab import write_inventory
from lab.kube import PYTHON_IMAGE

from . import plays

OPEN_EACH = """
import errno, os, stat
for minor in range(8):
    path = f"/dev/probe{minor}"
    os.mknod(path, stat.S_IFCHR | 0o666, os.makedev(195, minor))
    try:
        os.open(path, os.O_RDONLY)
    except OSError as error:
        # No driver is behind a stand-in device, so one that the cgroup allows gives ENXIO.
        if error.errno == errno.ENXIO:
            print(minor)
    os.unlink(path)
"""


def play(cluster, nodes, *options, **variables):
    """`plays.play`, with the control plane as the host that runs kubectl."""
    with tempfile.TemporaryDirectory() as folder:
        inventory = Path(folder, "cluster.yml")
        write_inventory(inventory, [cluster.node], "control")
        connection = {"gpu_kube_host": cluster.name, "gpu_kubeconfig": cluster.kubeconfig}
        return plays.play(nodes, "-i", str(inventory), *options, **{**connection, **variables})


def pod_spec(node_name, runtime_class=None, limits=None, **container):
    on_node = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node_name]}]}
    return {
        **({"runtimeClassName": runtime_class} if runtime_class else {}),
        "affinity": {
            "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [on_node]}}
        },
        "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}],
        "terminationGracePeriodSeconds": 0,
        "containers": [
            {
                "name": "main",
                "image": PYTHON_IMAGE,
                "command": ["sleep", "3600"],
                "resources": {"limits": {"nvidia.com/gpu": 1} if limits is None else limits},
                **container,
            }
        ],
    }


def pod(name, spec):
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"test": "yes"}}, "spec": spec}


def deployment(name, spec):
    labels = {"app": name, "test": "yes"}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "labels": labels},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}},
    }


def clear(cluster):
    cluster.kubectl("delete", "deployments,pods", "--selector=test=yes")


def running_pod(cluster, app):
    """The Deployment's pod, once a command runs in it. After a reboot its status says Running too early."""

    def find():
        for found in cluster.get("pods", f"--selector=app={app}", "--field-selector=status.phase=Running"):
            if cluster.kubectl("exec", found["metadata"]["name"], "--", "true", check=False).returncode == 0:
                return found
        return None

    return cluster.wait(find, f"a running pod of {app}", timeout=180)


def allocated_minors(node, found):
    """What kubelet has recorded for a pod."""
    checkpoint = json.loads(node.read("/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint"))
    entries = [each for each in checkpoint["Data"]["PodDeviceEntries"] if each["PodUID"] == found["metadata"]["uid"]]
    ids = [name for entry in entries for names in entry["DeviceIDs"].values() for name in names]
    return {gpu["minor"] for gpu in node.gpus if any(name.startswith(gpu["uuid"]) for name in ids)}


def openable_minors(cluster, found):
    """The pod makes a node for every GPU itself, so only the device cgroup decides."""
    return set(
        map(int, cluster.kubectl("exec", found["metadata"]["name"], "--", "python3", "-c", OPEN_EACH).stdout.split())
    )


def taken_by_cheating(cluster, classes):
    """The GPUs that pods without a request can open. `classes` has the runtime classes to try on each node."""
    greedy = {"limits": {}, "env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}]}
    ways = [(node, name) for node, names in classes.items() for name in names]
    pods = [pod(f"cheat-{number}", pod_spec(*way, **greedy)) for number, way in enumerate(ways)]
    for each in pods:
        each["metadata"]["annotations"] = {"cdi.k8s.io/cheat": "nvidia.com/gpu=all"}
    cluster.apply(*pods)
    names = [each["metadata"]["name"] for each in pods]
    taken = [openable_minors(cluster, cluster.wait_for_pod(name, phases=["Running"])) for name in names]
    cluster.kubectl("delete", "pods", *names)
    return set().union(*taken)


def assert_has_just_its_gpu(cluster, node, found):
    allocated = allocated_minors(node, found)
    assert len(allocated) == 1
    assert openable_minors(cluster, found) == allocated
    listed = cluster.kubectl("exec", found["metadata"]["name"], "--", "nvidia-smi", "-L").stdout
    assert {gpu["minor"] for gpu in node.gpus if gpu["uuid"] in listed} == allocated


def fingerprint(cluster):
    """Every object that a play could touch. A node's version changes with its status, so that is left out."""
    kinds = "runtimeclasses,namespaces,secrets,configmaps,resourcequotas,priorityclasses,daemonsets,nodes"
    return {
        (item["kind"], item["metadata"]["name"], item["metadata"]["uid"]): (
            (item["metadata"]["labels"], item["metadata"].get("annotations"), item["spec"])
            if item["kind"] in ("Node", "DaemonSet")
            else item["metadata"]["resourceVersion"]
        )
        for item in cluster.get(kinds, "--all-namespaces")
    }
