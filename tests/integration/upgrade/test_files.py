"""Drivers that come as one file."""

import pytest
from harness import partitions, plays, upgrades
from harness.upgrades import NEW, OLD, failure, upgrade
from lab.packages import vgpu

pytestmark = pytest.mark.extended

VIRSH = """#!/bin/sh
case $3 in
shutdown) systemctl stop "vm-$5" ;;
list) [ "$5" = --transient ] || ! systemctl --quiet is-active vm-one || echo one ;;
start)
    group=$(basename "$(realpath /sys/bus/mdev/devices/{uuid}/iommu_group)")
    systemd-run --unit="vm-$5" bash -c "exec 3</dev/vfio/$group; exec -a guest=$5 sleep infinity" ;;
esac
"""


def on_node(node, prefix, path):
    checksum = node.run(f"sha256sum {path}").stdout[:64]
    return {f"{prefix}_src": path, f"{prefix}_checksum": checksum, f"{prefix}_remote_src": True}


def test_a_runfile_from_the_controller_needs_the_old_one_and_can_go_back_to_it(bare, tmp_path):
    node, files = bare(), vgpu.DATA_CENTER_RUNFILES
    plays.play(node, **on_node(node, "nvidia_driver_runfile", files[OLD]))
    (tmp_path / "new.run").write_bytes(node.read(files[NEW]))
    new = on_node(node, "nvidia_driver_runfile", files[NEW])
    new.update(nvidia_driver_runfile_src=str(tmp_path / "new.run"), nvidia_driver_runfile_remote_src=False)
    assert "nvidia_upgrade_rollback_src" in failure(node, **new)
    both = {**new, **on_node(node, "nvidia_upgrade_rollback", files[OLD])}
    node.configure(bad_drivers={NEW: "cuda"})
    assert "back in service" in failure(node, **both)
    upgrades.assert_serves(node, OLD)
    node.configure(bad_drivers=None)
    assert "The return tasks failed" in failure(node, **both, **upgrades.hook(tmp_path, "return", "false"))
    swapped = {name.replace("driver_runfile", "upgrade_rollback"): value for name, value in new.items()}
    upgrade(node, **on_node(node, "nvidia_driver_runfile", files[OLD]), **swapped, nvidia_upgrade_return_tasks="")
    upgrades.assert_serves(node, OLD)
    upgrade(node, **both)
    upgrades.assert_serves(node, NEW)
    assert plays.play(node, **new).changed == 0


def test_the_vgpu_manager_keeps_its_vgpus_and_stops_a_machine_only_with_consent(bare):
    node, layout = bare("debian13", "a100"), {"nvidia_vgpu_layout": [{"types": {"A100X-20C": 2}}]}
    plays.play(node, gpu_workload="vm-vgpu", **on_node(node, "nvidia_vgpu_manager", vgpu.DEB), **layout)
    before = partitions.vgpus(node)
    node.write("/usr/bin/virsh", VIRSH.format(uuid=min(before)[1]), 0o755)
    node.run("virsh --connect - start --domain one")
    machine = node.run("systemctl show -P MainPID vm-one").stdout
    files = {
        **on_node(node, "nvidia_vgpu_manager", vgpu.NEXT_DEB),
        **on_node(node, "nvidia_upgrade_rollback", vgpu.DEB),
    }

    assert "nvidia_upgrade_stop_vms" in failure(node, gpu_allow_disruption=True, gpu_allow_reboot=True, **files)
    assert node.run("systemctl show -P MainPID vm-one").stdout == machine
    upgrade(node, nvidia_upgrade_stop_vms=True, **files, **layout)
    assert (upgrades.loaded(node), partitions.vgpus(node)) == (vgpu.NEXT_VERSION, before)
    node.run("systemctl is-active vm-one")
    upgrades.assert_finished(node)
    assert upgrade(node, **files, **layout).changed == 0
    assert "nvidia_driver_version asks for" in failure(node, nvidia_driver_version=OLD)

    node.write("/usr/bin/virsh", VIRSH.format(uuid="").replace("start)", "start) echo no room >&2; exit 1"), 0o755)
    assert "one did not start: no room" in failure(node, nvidia_upgrade_force=True, nvidia_upgrade_stop_vms=True)
    upgrades.assert_finished(node)
