"""The lab's COS node and its stand-in images, set up by hand as a user's guide has it. The collection plays no part."""

import json

import pytest
from lab import cos
from lab.kube import PYTHON_IMAGE, Cluster, pod_images
from lab.node import CommandError

pytestmark = pytest.mark.extended

DRIVER = f"{cos.HOME}/nvidia"
TOOLKIT = f"{DRIVER}/toolkit"
HANDLER = f"""
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.nvidia-cdi]
  runtime_type = "io.containerd.runc.v2"
  options = {{BinaryName = "{TOOLKIT}/nvidia-container-runtime.cdi", SystemdCgroup = true}}
"""
MEMORY = """
import ctypes
nvml, handle, memory = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p(), (ctypes.c_ulonglong * 3)()
nvml.nvmlInit_v2()
nvml.nvmlDeviceGetHandleByIndex_v2(0, ctypes.byref(handle))
nvml.nvmlDeviceGetMemoryInfo(handle, memory)
print(memory[0] >> 20)
"""


def pod(name, containers, **spec):
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": {"containers": containers, **spec}}


def privileged(name, image, command, *mounts, **more):
    return {
        "name": name,
        "image": image,
        "command": command,
        "securityContext": {"privileged": True},
        "volumeMounts": [{"name": volume, "mountPath": path} for volume, path in mounts],
        **more,
    }


def setup_pod():
    host_paths = {"root": "/", "dev": "/dev", "driver": DRIVER, "toolkit": TOOLKIT}
    installer = privileged(
        "installer",
        "cos-nvidia-installer:fixed",
        ["bash", "-c", "lsmod | grep nvidia || /cos-gpu-installer install"],
        ("root", "/root"),
        ("dev", "/dev"),
        ("driver", "/usr/local/nvidia"),
        env=[{"name": "NVIDIA_INSTALL_DIR_HOST", "value": DRIVER}],
    )
    copy = ["sh", "-c", "cp /artifacts/deb/usr/bin/* /toolkit"]
    return pod(
        "setup",
        [
            privileged("shell", PYTHON_IMAGE, ["sleep", "infinity"], ("root", "/host")),
            {"name": "pause", "image": pod_images.GKE_PAUSE_IMAGES[1].replace("@", ":3.8@")},
        ],
        initContainers=[
            installer,
            {"name": "partition", "image": pod_images.PARTITION_IMAGE},
            privileged("toolkit", pod_images.TOOLKIT_IMAGE, copy, ("toolkit", "/toolkit")),
        ],
        volumes=[{"name": name, "hostPath": {"path": path}} for name, path in host_paths.items()],
        hostPID=True,
        hostNetwork=True,
    )


def in_pod(cluster, *command):
    return cluster.kubectl("exec", "setup", "--container=shell", "--", *command).stdout.strip()


def installer_log(cluster):
    return cluster.kubectl("logs", "setup", "--container=installer", check=False).stdout


@pytest.fixture(scope="module")
def rig():
    with Cluster.create("selftest") as cluster:
        node = cluster.create_node("selftest-cos", "cos125", "t4")
        cluster.join(node, labels={"gpu": "on"})
        node.configure(insmod_fails=True)
        cluster.apply(setup_pod())
        cluster.wait(lambda: "failed to load GPU drivers" in installer_log(cluster), "the installer to fail")
        assert node.run(f"test -e {DRIVER}/bin/nvidia-smi && ! test -e /dev/nvidiactl", check=False).returncode == 0
        node.configure(insmod_fails=None)
        cluster.wait_for_pod("setup")
        yield cluster, node


@pytest.mark.parametrize(
    ("folder", "outcome"),
    [
        ("/usr/local/bin", "Read-only file system"),
        ("/opt", "Read-only file system"),
        *((folder, "Permission denied") for folder in ("/home", "/var/lib", "/tmp", "/run")),
        ("/etc", "ran"),
        (cos.HOME, "ran"),
    ],
)
def test_where_a_program_can_be_put_and_run(rig, folder, outcome):
    script = f"(cp /usr/bin/echo {folder}/program && {folder}/program ran) 2>&1; true"
    assert outcome in rig[1].run(script).stdout
    assert outcome in in_pod(rig[0], "chroot", "/host", "sh", "-c", script)


def test_a_privileged_pod_cannot_set_the_machines_kernel(rig):
    script = "import os; print([bool(os.statvfs(path).f_flag & os.ST_RDONLY) for path in ('/sys', '/proc/sys')])"
    assert in_pod(rig[0], "python3", "-c", script) == "[True, True]"


def test_a_privileged_pod_drives_the_host_and_outlives_containerd(rig):
    cluster, node = rig
    assert (
        in_pod(cluster, "chroot", "/host", "env", f"LD_LIBRARY_PATH={DRIVER}/lib64", "python3", "-c", MEMORY) == "15360"
    )
    enter = ("nsenter", "--target=1", "--mount", "--")
    assert in_pod(cluster, *enter, "systemd-run", "--quiet", "--wait", "--pipe", "hostname") == node.name
    sleeper = node.run("pgrep --exact sleep").stdout
    node.run("systemctl restart containerd")
    cluster.wait(lambda: cluster.kubectl("exec", "setup", "--", "true", check=False).returncode == 0, "exec")
    assert in_pod(cluster, *enter, "systemctl", "is-active", "containerd") == "active"
    assert node.run("pgrep --exact sleep").stdout == sleeper


def test_hami_gives_a_pod_its_share_of_the_memory(rig):
    cluster, node = rig
    node.run(
        f"set -e; cat >> /etc/containerd/config.toml; systemctl restart containerd\n"
        f"{TOOLKIT}/nvidia-ctk cdi generate --driver-root={DRIVER} --dev-root=/ "
        f"--nvidia-cdi-hook-path={TOOLKIT}/nvidia-cdi-hook --output=/var/run/cdi/nvidia.yaml",
        input=HANDLER,
    )
    name = "nvidia-cdi"
    cluster.apply({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": name}, "handler": name})
    plugin = {
        "libPath": f"{DRIVER}/vgpu",
        "monitor": {"ctrPath": f"{DRIVER}/vgpu/containers"},
        "runtimeClassName": name,
    }
    values = {"global": {"gpuHookPath": DRIVER}, "devicePlugin": plugin}
    cluster.helm("install", "hami", cluster.chart("hami"), "--namespace=kube-system", "--values=-", input=values)
    cluster.wait(
        lambda: cluster.get("node", node.name)["status"]["allocatable"].get("nvidia.com/gpu") == "10", "shares"
    )
    registered = cluster.get("node", node.name)["metadata"]["annotations"]["hami.io/node-nvidia-register"]
    assert [card["id"] for card in json.loads(registered)] == [node.gpus[0]["uuid"]]

    limits = {"nvidia.com/gpu": 1, "nvidia.com/gpumem": 3000}
    user = {
        "name": "user",
        "image": PYTHON_IMAGE,
        "command": ["python3", "-c", MEMORY],
        "resources": {"limits": limits},
    }
    user["securityContext"] = {"runAsUser": 65534, "readOnlyRootFilesystem": True}
    cluster.apply(pod("share", [user], restartPolicy="Never"))
    cluster.wait_for_pod("share", phases=("Succeeded", "Failed"))
    assert cluster.kubectl("logs", "share").stdout == "3000\n"
    with pytest.raises(CommandError, match="pod has node assigned"):
        cluster.apply(pod("pinned", [user], nodeName=node.name))


def test_a_reboot_forgets_etc_and_the_installer_runs_again(rig):
    cluster, node = rig
    node.run(f"touch /etc/forgotten {cos.HOME}/kept; echo '# edited' >> /etc/containerd/config.toml")
    node.reboot()
    assert node.read("/etc/containerd/config.toml").decode() == cos.CONTAINERD_CONFIG
    assert node.run(f"ls /etc/forgotten {cos.HOME}/kept", check=False).stdout == f"{cos.HOME}/kept\n"
    cluster.wait_for_node(node)
    cluster.wait(lambda: node.run("test -c /dev/nvidia-uvm", check=False).returncode == 0, "the driver")
    assert cluster.get("node", node.name)["status"]["nodeInfo"]["osImage"] == "Container-Optimized OS from Google"
