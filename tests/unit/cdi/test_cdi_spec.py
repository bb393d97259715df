"""cdi_spec on simulated nodes, with both generators."""

import pytest
import yaml
from harness.simulation import Simulation, node_fixture

SPEC = "/var/run/cdi/nvidia.yaml"
GENERATORS = ["native", "nvidia-ctk"]


def devices_of(node, path=SPEC):
    spec = yaml.safe_load(node.read(path))
    gpus = [device for device in spec["devices"] if device["name"] != "none"]
    return {device["name"]: device["containerEdits"]["deviceNodes"] for device in gpus}


@pytest.fixture
def t4():
    with Simulation("ubuntu-t4", "--toolkit") as node:
        yield node


@pytest.mark.parametrize("generator", GENERATORS)
def test_unchanged_content_is_not_rewritten(t4, generator):
    assert t4.module("cdi_spec", generator=generator)["changed"]
    before = t4.run(f"stat -Lc '%i %y %a' {SPEC}").stdout
    assert not t4.module("cdi_spec", generator=generator)["changed"]
    assert t4.run(f"stat -Lc '%i %y %a' {SPEC}").stdout == before
    assert t4.module("cdi_info")["problems"] == []


def test_check_mode_shows_the_spec_and_leaves_nothing(t4):
    result = t4.module("cdi_spec", check_mode=True)
    assert result["changed"] and "/dev/nvidia0" in result["diff"][0]["after"]
    assert t4.run("ls -d /run/cdi /run/gpu-node", check=False).stdout == ""


@pytest.mark.parametrize("generator", GENERATORS)
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ("rm /dev/nvidia-uvm", "lacks /dev/nvidia-uvm"),
        ("rm /dev/nvidia0", "/dev/nvidia0|empty device edits"),
        ("rm /usr/lib/x86_64-linux-gnu/libcuda.so.*", "libcuda"),
        ("rm /dev/nvidia-uvm; mknod /dev/nvidia-uvm c 499 0", "major 499"),
    ],
)
def test_a_bad_spec_is_never_installed(t4, generator, damage, cause):
    t4.module("cdi_spec", generator=generator)
    before = t4.read(SPEC)
    t4.run(damage)
    result = t4.module("cdi_spec", generator=generator)
    assert result["failed"] and "was left as it was" in result["msg"]
    assert any(text in result["msg"] for text in cause.split("|")), result["msg"]
    assert t4.read(SPEC) == before


def test_a_missing_hook_is_refused(t4):
    result = t4.module("cdi_spec", hook_path="/opt/gone/nvidia-cdi-hook")
    assert result["failed"] and "/opt/gone/nvidia-cdi-hook" in result["msg"]


def test_auto_uses_the_toolkit_when_there_is_one(t4):
    assert t4.module("cdi_spec")["generator"] == "nvidia-ctk"
    t4.run("rm /usr/bin/nvidia-ctk")
    assert t4.module("cdi_spec")["generator"] == "native"
    assert "not installed" in t4.module("cdi_spec", generator="nvidia-ctk")["msg"]


def test_the_toolkits_numbers_and_groups_are_stripped():
    with Simulation("drm-2xa6000", "--toolkit") as node:
        assert "additionalGids" in node.run("nvidia-ctk cdi generate").stdout
        node.module("cdi_spec")
        assert devices_of(node)["1"] == [
            {"path": f"/dev/{name}"} for name in ("nvidia1", "dri/card2", "dri/renderD129")
        ]
        assert "cdiVersion: 0.5.0" in node.read(SPEC) and "additionalGids" not in node.read(SPEC)
        node.module("cdi_spec", cdi_version="0.7.0")
        assert "additionalGids" in node.read(SPEC)


@pytest.mark.parametrize("generator", GENERATORS)
def test_mig_devices_get_their_capabilities(generator):
    with Simulation("mig-mixed", "--toolkit") as node:
        node.module("cdi_spec", generator=generator, name_strategies=["index"])
        devices = devices_of(node)
        assert "0" not in devices and "1" in devices
        assert [each["path"].rpartition("/")[2] for each in devices["0:0"]] == [
            "nvidia2",
            "nvidia-cap291",
            "nvidia-cap292",
        ]
        node.run("rm /dev/nvidia-caps/nvidia-cap292")
        assert "nvidia-cap292" in node.module("cdi_spec", generator=generator)["msg"]


@pytest.mark.parametrize("generator", GENERATORS)
@pytest.mark.parametrize(
    ("case", "device"),
    [
        ("cos-gke-l4", {"path": "/dev/nvidia0"}),
        ("driver-container-2xa100", {"path": "/dev/nvidia0", "hostPath": "/run/nvidia/driver/dev/nvidia0"}),
    ],
)
def test_other_roots_are_found(generator, case, device):
    with Simulation(case, "--toolkit") as node:
        result = node.module("cdi_spec", generator=generator, hook_path=node.node["hook_path"])
        assert not result["failed"], result["msg"]
        assert devices_of(node)["0"] == [device]
        assert f"hostPath: {node.node['driver_root']}/" in node.read(SPEC)


@pytest.mark.parametrize("generator", GENERATORS)
def test_a_management_spec_lives_beside_the_gpu_spec(t4, generator):
    t4.module("cdi_spec")
    result = t4.module("cdi_spec", generator=generator, kind="management.nvidia.com/gpu")
    assert result["devices"] == ["management.nvidia.com/gpu=all"]
    info = t4.module("cdi_info")
    assert info["problems"] == [] and set(info["devices"].values()) == {SPEC, result["path"]}
    assert "would be lost" in t4.module("cdi_spec", kind="management.nvidia.com/gpu", path=SPEC)["msg"]


def test_native_libraries_are_mounted_under_the_names_that_programs_open(t4):
    t4.module("cdi_spec", generator="native")
    mounts = {
        each["containerPath"]: each["hostPath"] for each in yaml.safe_load(t4.read(SPEC))["containerEdits"]["mounts"]
    }
    for folder in ("/usr/lib64", "/usr/lib/x86_64-linux-gnu"):
        assert mounts[f"{folder}/libcuda.so.1"].endswith(f"libcuda.so.{t4.node['driver_version']}")
        assert (
            mounts[f"{folder}/libnvidia-nvvm.so.4"] == mounts[f"{folder}/libnvidia-nvvm.so.{t4.node['driver_version']}"]
        )


@pytest.mark.parametrize("generator", GENERATORS)
def test_only_roots_own_mps_folder_is_mounted(generator):
    with Simulation("driver-container-2xa100", "--toolkit") as node:
        mounted, folder = [], "/run/nvidia/driver/tmp/nvidia-mps"
        for make in (
            f"mkdir -p {folder}",
            f"chown nobody {folder}",
            f"rmdir {folder}; ln -s ../usr {folder}",
            f"rm {folder}; touch {folder}",
            f"mv {folder} {folder}.target; ln -s nvidia-mps.target {folder}",
        ):
            node.run(make)
            node.module("cdi_spec", generator=generator, hook_path=node.node["hook_path"])
            mounted.append("containerPath: /tmp/nvidia-mps" in node.read(SPEC))
    assert mounted == [generator == "native", False, False, False, False]


def test_older_specs_are_set_aside_and_put_back(t4):
    t4.module("cdi_spec", path="/run/scratch/nvidia.json")
    old, other = t4.read("/run/scratch/nvidia.json"), "cdiVersion: 0.5.0\nkind: example.com/nic\n"
    t4.write("/etc/cdi/nvidia.json", old)
    t4.write("/var/run/cdi/cut.yaml", "kind: 'nvidia.com/gpu'\r\ndevices: [")
    t4.write("/etc/cdi/nic.yaml", other)
    assert not t4.module("cdi_spec", path="/run/scratch/nvidia.json")["changed"]
    t4.module("cdi_spec")
    assert t4.run("ls /etc/cdi/*.json /etc/cdi/*.yaml /var/run/cdi/*.yaml", check=False).stdout.split() == [
        "/etc/cdi/nic.yaml",
        SPEC,
    ]
    t4.write("/etc/cdi/nvidia.json", f"{old}\n")
    t4.module("cdi_spec")
    assert t4.module("cdi_spec", state="absent")["changed"]
    assert t4.read("/etc/cdi/nvidia.json") == f"{old}\n"
    assert t4.run("ls /var/run/cdi").stdout.split() == ["cut.yaml"]
    assert not t4.module("cdi_spec", state="absent")["changed"]


def test_the_other_gpus_keep_their_entries_when_one_is_lost():
    described = node_fixture("ubuntu-8xa100-nvswitch")
    described["gpus"][3]["state"] = "lost"
    with Simulation(described, "--toolkit") as node:
        result = node.module("cdi_spec", name_strategies=["index"])
        assert list(devices_of(node)) == [*"0124567", "all"]
    assert "cannot reach GPU 3" in str(result["warnings"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"path": "/etc/cdi/nvidia.yml"}, "must end in .yaml or .json"),
        ({"path": "nvidia.yaml"}, "not an absolute path"),
        ({"kind": "gpu"}, "vendor/class"),
        ({"name_strategies": []}, "No name strategy"),
        ({"generator": "natve"}, "must be one of"),
    ],
)
def test_bad_arguments_are_named(t4, arguments, cause):
    assert cause in t4.module("cdi_spec", **arguments)["msg"]
