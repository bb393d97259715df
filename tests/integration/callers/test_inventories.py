"""The example inventories, with lab nodes in place of their hosts. The scenario gke_cos uses that of GKE."""

import json

import pytest
import yaml
from harness import ROOT, partitions, plays
from integration.runtimes import rancher

pytestmark = pytest.mark.extended

MANAGER = "/srv/lab/vgpu/NVIDIA-Linux-x86_64-580.95.02-vgpu-kvm.run"


def with_settings_of(example, folder):
    """Options that give a play the example's variables. Those of a lab node outrank them."""
    groups = yaml.safe_load((ROOT / f"inventories/{example}/hosts.yml").read_text())
    (folder / "example.json").write_text(
        json.dumps({name: {"vars": each.get("vars", {})} for name, each in groups.items()})
    )
    return "-i", str(folder / "example.json")


def test_bare_metal(ready, tmp_path):
    assert "1 proved" in plays.play(ready(), *with_settings_of("example", tmp_path)).text


def test_rke2(bare, tmp_path):
    """The lab has no RKE2 server, so the cluster's part is switched off as the example says."""
    node = bare()
    rancher.install(node, "rke2", "agent", "rke2-agent.service")
    run = plays.play(node, *with_settings_of("rke2", tmp_path), gpu_kube_host="", gpu_kubeconfig="")
    assert "1 proved" in run.text


def test_a_vgpu_host(bare, tmp_path):
    node = bare(hardware="l40s")
    (tmp_path / "manager.run").write_bytes(node.read(MANAGER))
    file = {"src": str(tmp_path / "manager.run"), "checksum": node.run(f"sha256sum {MANAGER}").stdout.split()[0]}
    plays.play(node, *with_settings_of("vgpu", tmp_path), **{f"nvidia_vgpu_manager_{key}": file[key] for key in file})
    assert len(partitions.vgpus(node)) == 4
