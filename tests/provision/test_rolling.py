"""Restarts roll through a fleet."""

from harness import plays


def containerd_started(node):
    return int(node.run("systemctl show -P ExecMainStartTimestampMonotonic containerd").stdout)


def test_restarts_roll_workers_first_and_stop_at_the_first_failure(bare):
    control_plane, first, second, third = fleet = [bare() for _node in range(4)]
    control_plane.run("cp /bin/sleep /usr/bin/kube-apiserver; systemd-run kube-apiserver 3600")
    first.write("/usr/local/bin/nvidia-container-runtime", "#!/bin/sh\nexit 1\n", 0o755)
    before = list(map(containerd_started, fleet))

    assert plays.play(fleet, check=False, gpu_serial=2).code
    assert [containerd_started(node) != then for node, then in zip(fleet, before)] == [False, True, False, False]

    first.run("rm /usr/local/bin/nvidia-container-runtime")
    run = plays.play(fleet, gpu_serial=2)
    assert run.text.count("1 proved") == 4
    assert containerd_started(second) < containerd_started(third) < containerd_started(control_plane)
