"""The real kernel announces a module load, and the real udev runs the collection's rule."""

import pytest
from harness import checks

OTHER_TRIGGERS = "gpu-node-refresh.path gpu-node-transient.path"


@pytest.fixture(scope="module", autouse=True)
def only_udev_starts_the_refresh(node):
    node.run(f"systemctl stop {OTHER_TRIGGERS}")
    node.run("systemctl stop nvidia-persistenced")
    yield
    node.run(f"systemctl start nvidia-persistenced {OTHER_TRIGGERS}")


@pytest.mark.parametrize(("module", "major"), [("nvidia_uvm", 505), ("nvidia", 506)])
def test_a_module_load_brings_the_uvm_node_up_to_date(node, module, major):
    node.wait_until_refreshed()
    node.configure(uvm_major=major)
    node.run(f"rmmod nvidia_uvm {'nvidia' if module == 'nvidia' else ''} && modprobe {module}")
    node.wait_for(f"test /dev/char/{major}:0 -ef /dev/nvidia-uvm")
    node.wait_until_refreshed()
    # A node with a stale major cannot be opened.
    node.run(": <> /dev/nvidia-uvm")
    assert f"{major} nvidia-uvm" in node.out("cat /proc/devices")
    assert checks.offered(node) == {gpu["uuid"] for gpu in node.gpus}
