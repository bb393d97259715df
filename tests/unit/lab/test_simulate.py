"""tests/lab/simulate, and the stand-in NVML and CUDA libraries inside it."""

import json
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import pytest

REPO = Path(__file__).resolve().parents[3]
SIMULATE = REPO / "tests/lab/simulate"
NODES = REPO / "tests/fixtures/nodes"

MATCHES_DESCRIPTION = """
import json, os, stat, sys
node = json.load(open(sys.argv[1]))
kinds = {"dir": stat.S_ISDIR, "socket": stat.S_ISSOCK}
for file in node["files"]:
    if file["type"] == "symlink":
        assert os.path.isdir(file["path"]) or os.readlink(file["path"]) == file["target"], file
    else:
        assert kinds.get(file["type"], stat.S_ISREG)(os.stat(file["path"]).st_mode), file
    if file["type"] == "file":
        assert open(file["path"]).read() == file.get("content", ""), file
    if file["type"] == "library":
        assert open(file["path"], "rb").read(5)[4] * 32 == file.get("elf_class", 64), file
for device in node["device_nodes"]:
    found = os.stat(device["path"])
    assert found.st_rdev == os.makedev(device["major"], device["minor"]), device
    assert (stat.S_IMODE(found.st_mode), found.st_gid) == (int(device["mode"], 8), device["gid"]), device
for path, lines in node["proc"].items():
    assert open(path).read().splitlines() == lines, path
"""
NVML = "from pynvml import *\nnvmlInit()\n"
CUDA = "import ctypes\ncuda = ctypes.CDLL('libcuda.so.1')\n"


def load(name):
    return json.loads((NODES / f"{name}.json").read_text())


@pytest.fixture
def simulate(tmp_path):
    def run(node, *command, **options):
        path = tmp_path / "node.json"
        path.write_text(json.dumps(load(node) if isinstance(node, str) else node))
        return subprocess.run(
            [SIMULATE, path, "--", *command], capture_output=True, text=True, timeout=60, check=False, **options
        )

    return run


@pytest.fixture
def python(simulate):
    def run(node, code, *prefix):
        result = simulate(node, *prefix, sys.executable, "-c", code)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    return run


@pytest.mark.parametrize("path", sorted(NODES.glob("*.json")), ids=lambda path: path.stem)
def test_the_node_is_as_described(simulate, path):
    result = simulate(path.stem, sys.executable, "-c", MATCHES_DESCRIPTION, path)
    assert result.returncode == 0, result.stderr


def test_only_the_working_and_temporary_folders_keep_writes(simulate, tmp_path):
    name = f"probe-{uuid.uuid4()}"
    # A checkout inside a temporary folder rightly keeps its writes.
    checkout = [] if any(map(REPO.is_relative_to, ("/tmp", "/var/tmp", tempfile.gettempdir()))) else [REPO]
    paths = [Path(folder, name) for folder in ("/etc", "/run", "/usr/bin", "/dev", "/var/lib", *checkout)]
    result = simulate("ubuntu-t4", "touch", *paths, name, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert [path for path in paths if path.exists()] == []
    assert (tmp_path / name).exists()


def test_the_repository_is_visible_from_another_working_folder(simulate, tmp_path):
    assert simulate("ubuntu-t4", "cat", SIMULATE, cwd=tmp_path).stdout == SIMULATE.read_text()


def test_streams_and_status_pass_through(simulate):
    result = simulate("ubuntu-t4", "sh", "-c", "cat; echo err >&2; exit 7", input="out")
    assert (result.returncode, result.stdout, result.stderr) == (7, "out", "err\n")


def test_a_driver_on_the_machine_is_hidden(simulate):
    """The outer simulation plays a machine with a GPU."""
    inner = [sys.executable, SIMULATE, NODES / "cos-gke-l4.json", "--"]
    look = "ls /usr/lib/x86_64-linux-gnu /usr/bin /run /lib/firmware; /sbin/ldconfig -p"
    assert "libnvidia-ml" in simulate("ubuntu-t4", "sh", "-c", look).stdout
    found = simulate("ubuntu-t4", *inner, "sh", "-c", look).stdout
    assert "libc.so.6" in found
    assert "nvidia" not in found


def test_mistakes_are_explained(simulate):
    assert "cannot run no-such-command" in simulate("ubuntu-t4", "no-such-command").stderr
    assert "give a command after --" in simulate("ubuntu-t4").stderr
    assert "KeyError: 'type'" in simulate({"files": [{"path": "/etc/x"}]}, "true").stderr


def test_nvml_reports_gpus_and_mig_devices(python):
    code = """
import json
found = []
for index in range(nvmlDeviceGetCount()):
    gpu = nvmlDeviceGetHandleByIndex(index)
    migs = []
    for slot in range(nvmlDeviceGetMaxMigDeviceCount(gpu)):
        try:
            mig = nvmlDeviceGetMigDeviceHandleByIndex(gpu, slot)
        except NVMLError_NotFound:
            continue
        migs.append([nvmlDeviceGetUUID(mig), nvmlDeviceGetGpuInstanceId(mig), nvmlDeviceGetComputeInstanceId(mig)])
    assert nvmlDeviceGetIndex(nvmlDeviceGetHandleByPciBusId(nvmlDeviceGetPciInfo(gpu).busId)) == index
    assert nvmlDeviceGetArchitecture(gpu) == NVML_DEVICE_ARCH_AMPERE
    memory = nvmlDeviceGetMemoryInfo(gpu).total >> 20
    found.append([nvmlDeviceGetUUID(gpu), nvmlDeviceGetName(gpu), nvmlDeviceGetMinorNumber(gpu), memory, migs])
print(json.dumps(found))
"""
    expected = [
        [
            *(gpu[key] for key in ("uuid", "name", "minor", "memory_mib")),
            [[mig["uuid"], mig["gi"], mig["ci"]] for mig in gpu["mig_devices"]],
        ]
        for gpu in load("mig-mixed")["gpus"]
    ]
    assert json.loads(python("mig-mixed", NVML + code)) == expected


@pytest.mark.parametrize(
    ("node", "code"), [("error-driver-not-loaded", 9), ("error-nvml-missing", 12), ("error-version-mismatch", 18)]
)
def test_nvml_fails_to_start(python, node, code):
    script = "import pynvml\ntry: pynvml.nvmlInit()\nexcept pynvml.NVMLError as error: print(error.value)"
    assert python(node, script) == str(code)


def test_lost_and_busy_gpus(python):
    node = load("minor-not-index")
    node["gpus"][0]["state"] = "lost"
    node["gpus"][1]["processes"] = [41, 42]
    code = """
print(*(process.pid for process in nvmlDeviceGetComputeRunningProcesses(nvmlDeviceGetHandleByIndex(1))))
try: nvmlDeviceGetHandleByIndex(0)
except NVMLError as error: print(error.value)
"""
    assert python(node, NVML + code).split() == ["41", "42", "15"]


def test_a_hung_gpu_blocks(simulate):
    node = load("ubuntu-t4")
    node["gpus"][0]["state"] = "hung"
    code = NVML + "import signal; signal.alarm(1); nvmlDeviceGetHandleByIndex(0)"
    assert simulate(node, sys.executable, "-c", code).returncode == -14


@pytest.mark.parametrize(
    ("node", "code"), [("ubuntu-t4", 0), ("uvm-missing", 999), ("error-version-mismatch", 803), ("zero-gpus", 100)]
)
def test_cuda_initialisation(python, node, code):
    assert python(node, CUDA + "print(cuda.cuInit(0))") == str(code)


def test_cuda_needs_the_fabric_manager_on_nvswitch_nodes(python):
    node = load("ubuntu-8xa100-nvswitch")
    assert python(node, CUDA + "print(cuda.cuInit(0))") == "0"
    node["files"] = [file for file in node["files"] if file["path"] != "/run/nvidia-fabricmanager/socket"]
    assert python(node, CUDA + "print(cuda.cuInit(0))") == "802"


def test_cuda_visible_devices_chooses_where_a_context_is_made(python):
    wanted = load("mig-mixed")["gpus"][0]["mig_devices"][1]["uuid"]
    code = """
import uuid
count, raw = ctypes.c_int(), ctypes.create_string_buffer(16)
assert cuda.cuInit(0) == cuda.cuDeviceGetCount(ctypes.byref(count)) == cuda.cuDeviceGetUuid_v2(raw, 0) == 0
assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0) == cuda.cuDevicePrimaryCtxRelease_v2(0) == 0
print(count.value, f"MIG-{uuid.UUID(bytes=raw.raw)}", open("/dev/.lab/contexts").read())
"""
    assert python("mig-mixed", CUDA + code, "env", f"CUDA_VISIBLE_DEVICES={wanted}").split() == ["1", wanted, wanted]


def test_nvidia_smi_gives_its_versions_as_the_dra_drivers_init_container_asks(simulate):
    node = {**load("ubuntu-t4"), "hardware": "t4"}
    library = next(file["path"] for file in node["files"] if file["path"].endswith("/libnvidia-ml.so.1"))
    command = ("env", "-i", f"LD_PRELOAD={library}", "/usr/bin/nvidia-smi", "--version")
    result = simulate(node, *command)
    assert result.returncode == 0
    assert f"DRIVER version      : {node['driver_version']}" in result.stdout.splitlines()
    assert simulate({**node, "driver_version": "580.142"}, *command).returncode == 18
