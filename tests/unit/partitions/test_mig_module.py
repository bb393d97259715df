"""The mig module against the lab's NVML."""

import json

import pytest
from harness.simulation import Simulation, node_fixture

FIRST, SECOND = "0000:07:00.0", "0000:0f:00.0"
RECORD = "/etc/gpu-node/partitions.json"
AWKWARD = {"1g.5gb": 2, "2g.10gb": 1, "3g.20gb": 1}


def simulation(hardware="2xa100", **settings):
    return Simulation({**node_fixture("ubuntu-t4"), "hardware": hardware, "settings": settings})


def configure(node, **settings):
    node.run(f"echo '{json.dumps(settings)}' | /usr/lib/lab/run configure")


def mig(node, layout, **arguments):
    result = node.module("mig", layout=layout, allow_transient=True, **arguments)
    assert not result["failed"], result["msg"]
    return result


def refusal(node, layout, **arguments):
    result = node.module("mig", layout=layout, allow_transient=True, **arguments)
    assert result["failed"], result
    return result["msg"]


def state(node):
    """Through gpu_facts, which reads MIG devices by other calls than the module does."""
    return {gpu["pci_address"]: gpu["mig"] for gpu in node.module("gpu_facts")["ansible_facts"]["gpu"]["devices"]}


def profiles(node, address):
    return sorted(device["profile"] for device in state(node)[address]["devices"])


def is_recorded(node):
    return node.run(f"test -e {RECORD}", check=False).returncode == 0


def test_a_layout_in_an_order_that_fails_unplanned_is_made_and_then_left_alone():
    with simulation() as node:
        layout = [{"gpus": [0], "profiles": AWKWARD}]
        planned = mig(node, layout, check_mode=True)
        assert state(node)[FIRST]["mode"] == "disabled"
        assert not is_recorded(node)
        made = mig(node, layout)
        assert profiles(node, FIRST) == ["1g.5gb", "1g.5gb", "2g.10gb", "3g.20gb"]
        assert state(node)[SECOND]["mode"] == "disabled"
        assert [each["start"] for each in planned["gpus"][0]["instances"]] == [
            each["start"] for each in made["gpus"][0]["instances"]
        ]
        assert not mig(node, layout)["changed"]


def test_matching_instances_stay_and_a_busy_one_is_never_removed():
    with simulation() as node:
        mig(node, AWKWARD)
        (big,) = (each for each in state(node)[FIRST]["devices"] if each["profile"] == "3g.20gb")
        configure(node, busy=[big["uuid"]])
        result = mig(node, {"3g.20gb": 1, "4g.20gb": 1})
        assert not [step for step in result["changes"] if "3g.20gb" in step]
        before = state(node), node.read(RECORD)
        assert "pid 4242" in refusal(node, {"7g.40gb": 1}, allow_disruption=True)
        assert "pid 4242" in refusal(node, [{"enabled": False}], allow_disruption=True)
        assert (state(node), node.read(RECORD)) == before


def test_one_gpu_that_cannot_take_its_layout_keeps_all_from_changing():
    with simulation("a100-h100") as node:
        before = state(node)
        message = refusal(node, {"1g.5gb": 7})
        assert f"GPU {SECOND}" in message
        assert "1g.10gb (at most 7" in message
        assert state(node) == before
        assert not is_recorded(node)


def test_a_failure_halfway_restores_every_gpu_and_the_record():
    with simulation() as node:
        mig(node, {"3g.20gb": 2})
        uuids = {each["uuid"] for gpu in state(node).values() for each in gpu["devices"]}
        recorded = node.read(RECORD)
        configure(node, mig_create_fails=5)
        assert f"The earlier layout of GPU {FIRST}, {SECOND} was restored" in refusal(node, {"2g.10gb": 3})
        assert {each["uuid"] for gpu in state(node).values() for each in gpu["devices"]} == uuids
        assert node.read(RECORD) == recorded


def test_a_failed_restore_says_what_is_left():
    with simulation() as node:
        mig(node, [{"gpus": [0], "profiles": {"3g.20gb": 1, "4g.20gb": 1}}])
        configure(node, mig_create_fails_from=2)
        message = refusal(node, [{"gpus": [0], "profiles": {"3g.20gb": 1, "2g.10gb": 2}}])
        assert "It had: MIG mode on; MIG instance 4g.20gb at slice 0; MIG instance 3g.20gb at slice 4." in message
        assert message.endswith("It now has: MIG mode on; MIG instance 3g.20gb at slice 4.")
        assert profiles(node, FIRST) == ["3g.20gb"]


def test_a_spec_that_cannot_follow_a_rollback_is_reported_with_the_failure():
    with simulation() as node:
        mig(node, {"3g.20gb": 2})
        # The spec's folder is a file, so no spec can be written.
        node.write("/etc/gpu-node/cdi.json", '{"format": 1, "generator": "native", "path": "/etc/cdi/nvidia.yaml"}')
        node.write("/etc/cdi", "")
        configure(node, mig_create_fails=5)
        message = refusal(node, {"2g.10gb": 3})
        assert message.index("was restored") < message.index("The CDI spec could not be rewritten")


def test_a_driver_that_tells_profiles_only_in_mig_mode():
    with simulation(mig_profiles_need_mode=True) as node:
        assert "no GPU has over 7" in refusal(node, {"4g.20gb": 2})
        message = refusal(node, {"1g.6gb": 1})
        assert "Its profiles are 1g.5gb" in message
        assert {gpu["mode"] for gpu in state(node).values()} == {"disabled"}
        assert not is_recorded(node)
        mig(node, {"1c.3g.20gb": 3})
        assert profiles(node, SECOND) == ["1c.3g.20gb"] * 3


def test_a_mode_that_stays_pending_is_undone_or_left_for_a_reboot():
    with simulation(gpu_reset_unsupported=True) as node:
        assert "gpu_allow_reboot=true" in refusal(node, AWKWARD)
        assert {gpu["pending"] for gpu in state(node).values()} == {"disabled"}
        assert not is_recorded(node)
        assert mig(node, AWKWARD, allow_reboot=True, allow_disruption=True)["reboot_required"]
        assert {gpu["pending"] for gpu in state(node).values()} == {"enabled"}
        assert len(json.loads(node.read(RECORD))["gpus"][SECOND]["instances"]) == 4


def test_a_mig_parted_file_with_bom_and_crlf():
    config = (
        "\ufeffversion: v1\r\nmig-configs:\r\n  off:\r\n    - {devices: all, mig-enabled: false}\r\n  mixed:\r\n"
        '    - {device-filter: "0x20B010DE", devices: all, mig-enabled: true, mig-devices: {"2g.10gb": 3}}\r\n'
        '    - {device-filter: "0x233010DE", devices: all, mig-enabled: true, mig-devices: {"7g.80gb": 1}}\r\n'
    )
    with simulation("a100-h100") as node:
        mig(node, None, config=config, config_name="mixed")
        assert (profiles(node, FIRST), profiles(node, SECOND)) == (["2g.10gb"] * 3, ["7g.80gb"])
        mig(node, None, config=config, config_name="off", persist=False)
        assert {gpu["mode"] for gpu in state(node).values()} == {"disabled"}
        assert not is_recorded(node)


@pytest.mark.parametrize("check_mode", [False, True])
def test_a_gpu_without_mig_is_refused(check_mode):
    with simulation("t4") as node:
        assert "does not support MIG" in refusal(node, {"1g.5gb": 1}, check_mode=check_mode)
