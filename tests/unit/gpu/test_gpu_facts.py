"""gpu_facts on simulated nodes."""

import pytest
from harness.simulation import Simulation, node_fixture


def facts(described, **arguments):
    with Simulation(described) as node:
        return node.module("gpu_facts", **arguments)["ansible_facts"]["gpu"]


@pytest.mark.parametrize(
    ("case", "architecture"),
    [
        ("ubuntu-t4", "turing"),
        ("debian-a10", "ampere"),
        ("rhel-2xl40s", "ada"),
        ("minor-not-index", None),
        ("cos-gke-l4", "ada"),
        ("driver-container-2xa100", "ampere"),
    ],
)
def test_identity_and_driver(case, architecture):
    described, found = node_fixture(case), facts(case)
    keys = ("index", "minor", "uuid", "name", "pci_address", "pci_device_id", "memory_mib", "compute_capability")
    assert [[gpu[key] for key in keys] for gpu in found["devices"]] == [
        [gpu[key] for key in keys] for gpu in described["gpus"]
    ]
    assert architecture in (None, found["devices"][0]["architecture"])
    assert (found["driver"]["version"], found["driver"]["root"]) == (
        described["driver_version"],
        described["driver_root"],
    )
    assert found["nvml"] == {"available": True, "error": None}


def test_mig_devices():
    for wanted, gpu in zip(node_fixture("mig-mixed")["gpus"], facts("mig-mixed")["devices"]):
        assert gpu["mig"]["mode"] == wanted["mig_mode"]
        assert [
            (mig["uuid"], mig["profile"], mig["gpu_instance"], mig["compute_instance"]) for mig in gpu["mig"]["devices"]
        ] == [(mig["uuid"], mig["profile"], mig["gi"], mig["ci"]) for mig in wanted["mig_devices"]]


def test_no_gpu_is_an_empty_list():
    assert facts("zero-gpus")["devices"] == []


@pytest.mark.parametrize(
    ("case", "reason"), [("error-driver-not-loaded", "not loaded"), ("error-version-mismatch", "version mismatch")]
)
def test_a_failing_nvml_gives_the_bus_and_the_reason(case, reason):
    found = facts(case)
    assert reason in found["nvml"]["error"] and not found["nvml"]["available"]
    assert [gpu["pci_device_id"] for gpu in found["devices"]] == ["1eb8"]


@pytest.mark.parametrize(("state", "reason"), [("hung", "did not answer within 2 s"), ("lost", "cannot reach GPU 2")])
def test_one_sick_gpu_costs_only_its_own_details(state, reason):
    described = node_fixture("ubuntu-8xa100-nvswitch")
    sick = described["gpus"][2]
    sick["state"] = state
    with Simulation(described) as node:
        found = node.module("gpu_facts", timeout=2)["ansible_facts"]["gpu"]
    assert reason in found["nvml"]["error"]
    assert [gpu["index"] for gpu in found["devices"]] == [0, 1, 3, 4, 5, 6, 7, None]
    assert (found["devices"][-1]["uuid"], found["devices"][-1]["minor"]) == (sick["uuid"], sick["minor"])


def test_a_library_that_is_garbage_is_a_reason_not_a_crash():
    with Simulation("ubuntu-t4") as node:
        node.run("library=$(realpath /usr/lib/x86_64-linux-gnu/libnvidia-ml.so.1); rm $library; echo no > $library")
        found = node.module("gpu_facts")["ansible_facts"]["gpu"]
    assert "NVML did not start" in found["nvml"]["error"]
    assert found["devices"][0]["name"] == "Tesla T4"


def test_virtual_functions_and_audio_are_not_gpus():
    with Simulation("ubuntu-t4") as node:
        for address, device_class in (("0000:aa:00.4", "0x030200"), ("0000:aa:00.1", "0x040300")):
            for name, value in (("vendor", "0x10de"), ("device", "0x20b0"), ("class", device_class)):
                node.write(f"/sys/bus/pci/devices/{address}/{name}", value)
        node.run("ln -s ../0000:aa:00.0 /sys/bus/pci/devices/0000:aa:00.4/physfn")
        assert len(node.module("gpu_facts")["ansible_facts"]["gpu"]["devices"]) == 1
