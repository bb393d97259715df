"""No mdev is made that KubeVirt would delete."""

import contextlib
from dataclasses import replace
from types import SimpleNamespace

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.partitions.model import VENDOR_VFIO, Layout, Vgpu
from ansible_collections.gpunode.provision.plugins.module_utils._node.workloads import kubevirt
from harness.cards import T4

WANTED = Layout(vgpus=(Vgpu("T4-2Q", None, None),))
HANDLER = ["kubelet", "virt-handler"]


@pytest.mark.parametrize(
    ("running", "spared", "card", "recorded", "words"),
    [
        (HANDLER, None, T4, Layout(), "nvidia_vgpu_kubevirt_has_gate"),
        (HANDLER, None, T4, WANTED, None),
        (HANDLER, None, replace(T4, interface=VENDOR_VFIO), Layout(), None),
        (["kubelet"], None, T4, Layout(), None),
        (["kubelet"], [], T4, WANTED, "The cluster's KubeVirt deletes"),
        (HANDLER, ["GRID_T4-4Q"], T4, Layout(), "delete the T4-2Q vGPUs"),
        (HANDLER, ["GRID_T4-2Q"], T4, Layout(), None),
        (HANDLER, ["*"], T4, Layout(), None),
        (HANDLER, [], replace(T4, vgpus=WANTED.vgpus), WANTED, None),
        ([], [], T4, Layout(), None),
    ],
)
def test_a_new_mdev_is_refused_only_where_it_may_be_lost(monkeypatch, running, spared, card, recorded, words):
    monkeypatch.setattr(kubevirt.processes, "running", lambda: [SimpleNamespace(name=name) for name in running])
    monkeypatch.setattr(kubevirt.kubelet, "on_host", list)
    monkeypatch.setattr(kubevirt.kubelet, "is_present", lambda _kubelets: "kubelet" in running)
    with pytest.raises(GpuError, match=words) if words else contextlib.nullcontext():
        assert kubevirt.refuse_losses(card, WANTED, recorded, spared) is None
