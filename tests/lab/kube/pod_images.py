"""Stand-ins for the images that pods use. There is no registry, so they are loaded into each worker."""

import json
import shutil

from .. import archives, bootstrap, cos, libraries, machine
from ..archives import Link, Program, script
from ..docker import docker
from ..packages import driver, toolkit
from ..standin.guest.dkms import MODULES
from . import oci, store
from .oci import Image

PAUSE_IMAGE = "registry.k8s.io/pause:3.10"
PYTHON_IMAGE = "docker.io/library/python:3.13.7-slim-trixie"
PLUGIN_IMAGE = "nvcr.io/nvidia/k8s-device-plugin:v0.20.0"
HAMI_IMAGE = "docker.io/projecthami/hami:v2.10.0"
DRA_IMAGE = "registry.k8s.io/dra-driver-nvidia/dra-driver-nvidia-gpu:v0.5.0"
TOOLKIT_IMAGE = f"nvcr.io/nvidia/k8s/container-toolkit:v{toolkit.LATEST}"
INSTALLER_IMAGE = "docker.io/library/cos-nvidia-installer:fixed"
# Google's DaemonSet names these two by digest, and containerd looks such a reference up as a name.
GKE_PAUSE_IMAGES = (
    "gke.gcr.io/pause:3.8",
    "gke.gcr.io/pause@sha256:880e63f94b145e46f1b1082bb71b85e21f16b99b180b9996407d61240ceb9830",
)
PARTITION_IMAGE = (
    "gcr.io/gke-release/nvidia-partition-gpu@sha256:de12f85ebfb4fb6c1893cd30c23aab662a72fa0448f97ef74fccb82d7522ef17"
)
COS_DRIVER = "580.178.04"

PLUGIN_COMMANDS = {"nvidia-device-plugin": "nvidia", "config-manager": "config_manager", "hami-device-plugin": "hami"}
DRA_COMMANDS = {
    "gpu-kubelet-plugin": "dra",
    "compute-domain-kubelet-plugin": "compute_domains",
    "compute-domain-controller": "compute_domains",
}
SITE = "/usr/lib/python3/dist-packages"
SOURCES = machine.LAB / "standin/pods"
PACKAGES = ("python3", "python3-grpcio", "python3-yaml", "busybox-static", "mount")


def archive():
    """Where a node finds the archive of all images. It is built if need be."""
    name = f"images-{machine.digest(machine.LAB, toolkit.real_folder())}"
    folder = store.entry(name, lambda path: (path / "images.tar").write_bytes(oci.archive(_images())))
    return store.on_node(folder / "images.tar")


def remove_archives():
    """Each change to the lab leaves one behind."""
    for folder in store.folder().glob("images-*"):
        shutil.rmtree(folder)


def _images():
    parts = _parts()
    python = (parts / "python.tar").read_bytes()
    pause = archives.tar({"/pause": Program((parts / "pause").read_bytes())})
    pause_names = (PAUSE_IMAGE, cos.SANDBOX_IMAGE, *GKE_PAUSE_IMAGES)
    yield Image(pause_names, (pause,), {"Entrypoint": ["/pause"], "User": "65535:65535"})

    links = archives.tar({f"/usr/local/bin/{name}": Link("/usr/bin/python3") for name in ("python", "python3")})
    yield Image((PYTHON_IMAGE,), (python, links), {"Cmd": ["python3"]})

    plugins = (python, (parts / "grpc.tar").read_bytes(), _plugin_layer(), pause)
    environment = [oci.PATH, "NVIDIA_VISIBLE_DEVICES=all", "NVIDIA_DRIVER_CAPABILITIES=compute,utility"]
    yield Image((PLUGIN_IMAGE, HAMI_IMAGE), plugins, {"Entrypoint": ["nvidia-device-plugin"], "Env": environment})
    yield Image((DRA_IMAGE,), (*plugins, _dra_layer()), {"Env": environment})

    yield Image((INSTALLER_IMAGE,), (python, _installer_layer()), {"Entrypoint": ["/cos-gpu-installer", "install"]})
    yield Image((PARTITION_IMAGE,), (python,), {"Cmd": ["true"]})

    environment = [f"{oci.PATH}:/busybox", "NVIDIA_VISIBLE_DEVICES=void"]
    config = {"Entrypoint": ["/work/nvidia-ctk-installer"], "Env": environment, "WorkingDir": "/work"}
    yield Image((TOOLKIT_IMAGE,), (_toolkit_layer(parts),), config)


def _plugin_layer():
    tree = {"/k8s-vgpu/lib/nvidia/libvgpu.so": Program(libraries.library("libvgpu.so", ""))}
    for package in ("plugin", "toolkit"):
        tree.update(archives.folder_tree(machine.LAB / "standin" / package, f"{SITE}/{package}"))
    return archives.tar({**tree, **_launchers(PLUGIN_COMMANDS)})


def _dra_layer():
    hook = "/usr/bin/nvidia-cdi-hook"
    prestart = {"/usr/bin/kubelet-plugin-prestart.sh": (SOURCES / "dra-prestart").read_bytes()}
    return archives.tar({**_launchers(DRA_COMMANDS), **prestart, hook: toolkit.unpacked()[hook]})


def _launchers(commands):
    return {
        f"/usr/bin/{name}": Program(f"#!/usr/bin/python3 -B\nfrom plugin.{module} import main\n\nmain()\n")
        for name, module in commands.items()
    }


def _installer_layer():
    stack = driver.Stack(COS_DRIVER)
    tree = {
        "/cos-gpu-installer": Program("#!/usr/bin/python3\n" + (SOURCES / "cos_gpu_installer.py").read_text()),
        "/usr/sbin/lsmod": script("ls /sys/module"),
        **{path.replace("/usr", "/driver"): program for path, program in stack.tools().items()},
        **{f"/driver/firmware/nvidia/{COS_DRIVER}/gsp_{chip}.bin": "" for chip in ("ga10x", "tu10x")},
    }
    for members in driver.LIBRARIES.values():
        for stem, number in members.items():
            tree.update(stack.library_files(stem, number, "/driver/lib64"))
    for name, depends in MODULES.items():
        tree[f"/driver/drivers/{name}.ko"] = json.dumps(
            {"version": COS_DRIVER, "license": "NVIDIA", "depends": depends}
        )
    return archives.tar(tree)


def _toolkit_layer(parts):
    return archives.tar(
        {
            **{f"/busybox/{name}": Link("busybox") for name in (parts / "applets").read_text().split()},
            "/busybox/busybox": Program((parts / "busybox").read_bytes()),
            "/bin/sh": Link("/busybox/sh"),
            "/work/nvidia-ctk-installer": script('echo "The lab does not imitate the installer." >&2', "exit 1"),
            **{f"/artifacts/deb{path}": program for path, program in toolkit.unpacked().items()},
        }
    )


def _parts():
    inputs = machine.digest(PACKAGES, *((SOURCES / name).read_bytes() for name in ("pack.py", "pause.c")))
    return store.entry(f"parts-{inputs}", _build_parts)


def _build_parts(folder):
    machine.install_missing()
    source = bootstrap.small_image("pods", "trixie", PACKAGES)
    run = ("run", "--rm", "--interactive", "--network=none", "--log-driver=none", source)
    for layer in ("python", "grpc"):
        packed = docker(*run, "python3", "-", layer, input=(SOURCES / "pack.py").read_bytes(), text=False)
        (folder / f"{layer}.tar").write_bytes(packed.stdout)
    (folder / "busybox").write_bytes(docker(*run, "cat", "/usr/bin/busybox", text=False).stdout)
    (folder / "applets").write_text(docker(*run, "busybox", "--list").stdout)
    machine.run("gcc", "-static", "-Os", "-s", "-Wall", "-o", folder / "pause", SOURCES / "pause.c")
