"""Restarts roll through a fleet."""

import pytest
from harness import plays


def containerd_started(node):
    return int(node.run("systemctl show -P ExecMainStartTimestampMonotonic containerd").stdout)


@pytest.mark.covers("rule 7", "roll")
def test_restarts_roll_workers_first_and_stop_at_the_first_failure(bare):
    control_plane, uninstallable, canary, second, third = fleet = [bare() for _node in range(5)]
    control_plane.run("cp /bin/sleep /usr/bin/kube-apiserver; systemd-run kube-apiserver 3600")
    uninstallable.configure(dkms_fails=True)
    canary.write("/usr/local/bin/nvidia-container-runtime", "#!/bin/sh\nexit 1\n", 0o755)
    before = {node: containerd_started(node) for node in fleet}

    run = plays.play(fleet, check=False, gpu_serial=2)
    assert run.code and "5 nodes: 2 failed; 3 not reached." in run.summary and "make.log says" in run.summary, run
    assert [node for node in fleet if containerd_started(node) != before[node]] == [canary]

    canary.run("rm /usr/local/bin/nvidia-container-runtime")
    fleet.remove(uninstallable)
    assert "4 nodes: 4 ready." in plays.play(fleet, gpu_serial=2).summary
    assert containerd_started(second) < containerd_started(third) < containerd_started(control_plane)
