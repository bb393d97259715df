"""The lock that a vGPU host's driver wants before an unbind."""

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.gpu import procfs
from ansible_collections.gpunode.provision.plugins.module_utils._node.partitions.vfio import unbinding

GPU = "0000:07:00.0"


@pytest.fixture
def lock(tmp_path, monkeypatch):
    monkeypatch.setattr(procfs, "GPUS", str(tmp_path))
    monkeypatch.setattr(unbinding, "MODESET", str(tmp_path / "modeset"))
    monkeypatch.setattr(unbinding, "CLOSING_SECONDS", 0)
    (tmp_path / GPU).mkdir()
    return tmp_path / GPU / "unbindLock"


def test_the_lock_is_held_for_the_unbind_and_given_back_if_the_gpu_stays(lock):
    lock.write_text("0\n")
    with unbinding.guarded(GPU):
        assert lock.read_text() == "1\n"
    assert lock.read_text() == "0\n"


def test_a_lock_that_the_driver_does_not_grant_stops_the_unbind(lock):
    lock.symlink_to("/dev/null")
    with pytest.raises(GpuError, match="still held"), unbinding.guarded(GPU):
        pytest.fail("The unbind would hang.")


def test_a_display_stops_the_unbind(lock, tmp_path):
    (tmp_path / "modeset").write_text("Y\n")
    with pytest.raises(GpuError, match="nvidia_drm"), unbinding.guarded(GPU):
        pytest.fail("The unbind would hang.")
