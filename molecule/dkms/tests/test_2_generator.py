"""The native generator against Debian's real libraries. Only the list of GPUs comes from a stand-in."""

import json
import re
import shlex

import pytest
from harness import plays
from lab import libraries

SPEC = "/run/cdi/nvidia.json"
FOLDER = "/usr/lib/x86_64-linux-gnu"
IMAGE = "/srv/image"
# Python and the C libraries that any image has, and no file of the driver.
MAKE_IMAGE = f"""
set -e
mkdir -p {IMAGE}/usr/{{bin,lib,lib64}}
cd {IMAGE}
ln -sf usr/bin usr/lib usr/lib64 .
standard=$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')
linked=$(ldd /usr/bin/python3 $standard/lib-dynload/_{{ctypes,ssl}}.* | grep -oP '/\\S+(?= \\(0x)' | sort -u)
cp -rL --parents /usr/bin/python3 $standard $linked {FOLDER}/lib{{dl,pthread,rt,util,gcc_s}}.so.? .
"""
LOAD = """
import ctypes, json, os, sys
loaded = {name: ctypes.CDLL(name, os.RTLD_NOW) for name in sys.argv[1:]}
cuda = ctypes.c_int()
loaded["libcuda.so.1"].cuDriverGetVersion(ctypes.byref(cuda))
print(json.dumps({"cuda": cuda.value, "nvml": loaded["libnvidia-ml.so.1"].nvmlInit_v2()}))
"""
# NVML's answers when it has no kernel module to talk to: "driver not loaded", or "unknown error".
NO_DRIVER = (9, 999)


@pytest.fixture(scope="session")
def spec(node):
    """Made while the simulated kernel shows this version, and the stand-in NVML covers the real one."""
    for name, depends in (("nvidia", []), ("nvidia_uvm", ["nvidia"])):
        node.write(f"/tmp/{name}.ko", json.dumps({"version": node.version, "license": "NVIDIA", "depends": depends}))
        node.run(f"/usr/lib/lab/run insmod /tmp/{name}.ko")
    major = node.out("awk '/nvidia-uvm/ {print $1}' /proc/devices")
    node.run(f"mknod -m 666 /dev/nvidia-uvm c {major} 0 && mknod -m 666 /dev/nvidia-uvm-tools c {major} 1")
    node.write("/tmp/nvml", libraries.library("libnvidia-ml.so.1", node.version))
    node.run(f"mount --bind /tmp/nvml {FOLDER}/libnvidia-ml.so.1")
    try:
        result = plays.module(node, "cdi_spec", generator="native", path=SPEC)
    finally:
        node.run(f"umount {FOLDER}/libnvidia-ml.so.1 && /usr/lib/lab/run rmmod nvidia_uvm nvidia && rm /dev/nvidia*")
    assert not result["failed"], result["output"]
    return json.loads(node.read(SPEC))


@pytest.fixture(scope="session")
def mounts(node, spec):
    """For each path in a container, the real file behind it."""
    listed = spec["containerEdits"]["mounts"]
    real = node.out(shlex.join(["realpath", "-e", *(mount["hostPath"] for mount in listed)])).splitlines()
    return {mount["containerPath"]: path for mount, path in zip(listed, real)}


@pytest.fixture(scope="session")
def shipped(node):
    """The regular files of the driver's packages."""
    listing = f"dpkg -L {' '.join(node.packages)} nvidia-persistenced | grep ^/ | grep -v ^/usr/share/man"
    return set(node.out(f"find $({listing}) -maxdepth 0 -type f -exec realpath {{}} +").splitlines())


@pytest.fixture(scope="session")
def sonames(node, shipped):
    paths = [path for path in shipped if re.search(r"/lib[^/]*\.so\.[\d.]+$", path)]
    return {node.out(f"objdump -p {path} | awk '/SONAME/ {{print $2}}'"): path for path in paths}


@pytest.fixture(scope="session")
def in_container(node, spec):
    node.run(MAKE_IMAGE)
    options = [
        f"--mount=type=bind,src={mount['hostPath']},dst={mount['containerPath']},options={':'.join(mount['options'])}"
        for mount in spec["containerEdits"]["mounts"]
    ]
    ctr = ["ctr", "run", "--rm", *options, "--rootfs", IMAGE, "real-libraries"]
    return lambda *command: node.run(shlex.join([*ctr, *command]), check=False)


def test_each_mount_is_a_file_of_debians_packages(node, spec, mounts, shipped):
    assert {device["name"] for device in spec["devices"]} == {"0", node.gpus[0]["uuid"], "all", "none"}
    assert set(mounts.values()) <= shipped
    assert {path for path in shipped if "/firmware/nvidia/" in path} <= set(mounts.values())
    assert mounts["/usr/bin/nvidia-smi"] == node.out("realpath /usr/bin/nvidia-smi")


def test_each_library_is_there_under_its_soname(mounts, sonames):
    assert {"libcuda.so.1", "libnvidia-ml.so.1", "libnvidia-ptxjitcompiler.so.1", "libnvidia-nvvm.so.4"} <= set(sonames)
    for folder in (FOLDER, "/usr/lib64"):
        assert {name: mounts.get(f"{folder}/{name}") for name in sonames} == sonames


def test_the_libraries_load_under_each_name_that_the_driver_opens(node, sonames, in_container):
    """The names are those in the libraries' own text that lead to a library of the driver on the node."""
    mentioned = set(node.out(f"grep -ahoP 'lib[\\w-]+\\.so(\\.\\d+)*(?=\\x00)' {' '.join(sonames.values())}").split())
    real = node.out(shlex.join(["realpath", "-m", *(f"{FOLDER}/{name}" for name in mentioned)])).splitlines()
    opened = {name for name, path in zip(mentioned, real) if path in sonames.values()}
    assert "libnvidia-ptxjitcompiler.so.1" in opened

    result = in_container("/usr/bin/python3", "-c", LOAD, *sonames, *opened)
    assert result.returncode == 0, result.stderr
    answers = json.loads(result.stdout)
    assert answers["cuda"] >= 12020
    assert answers["nvml"] in NO_DRIVER


def test_nvidia_smi_gets_its_answer_from_nvml(in_container):
    result = in_container("/usr/bin/nvidia-smi")
    assert re.search("Failed to initialize NVML: Unknown|couldn't communicate with", result.stdout), result
