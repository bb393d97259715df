"""The role and the playbook with the real ansible-playbook, where they need no node."""

import json

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._node.partitions import request
from harness import plays


def test_the_playbook_takes_a_config_file_and_needs_no_inventory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = [{"devices": [0], "mig-enabled": True, "mig-devices": {"3g.20gb": 2}}]
    text = json.dumps({"version": "v1", "mig-configs": {"halves": config}})
    (tmp_path / "mig.json").write_text("\ufeff" + text)
    variables = {"nvidia_mig_config_file": "mig.json", "nvidia_consumers_output_dir": "out"}
    plays.play([], playbook="gpunode.provision.openshift", **variables)
    written = (tmp_path / "out/openshift/mig-configmap.yaml").read_text()
    assert request.mig_entries(None, written, "gpu-node") == request.mig_entries(None, text, None)


def test_the_role_writes_once_for_all_hosts(tmp_path, fleet):
    hosts = {
        name: {"_nvidia_consumers_info": {"node": host["info"]}, "_nvidia_consumers_gpus": {"node": host["gpus"]}}
        for name, host in fleet.items()
    }
    role = {"ansible.builtin.import_role": {"name": "gpunode.provision.nvidia_consumers", "tasks_from": "publish"}}
    (tmp_path / "hosts.json").write_text(json.dumps({"described": {"hosts": hosts}}))
    (tmp_path / "play.yml").write_text(json.dumps([{"hosts": "described", "gather_facts": False, "tasks": [role] * 2}]))
    options = {"playbook": str(tmp_path / "play.yml"), "nvidia_consumers_output_dir": str(tmp_path / "out")}
    run = plays.play([], "-i", str(tmp_path / "hosts.json"), **options)
    assert run.changed == 1
    assert sorted(path.name for path in tmp_path.glob("out/hosts/*")) == sorted(fleet)
    assert (
        "node whole nvidia.com/gpu.workload.config=vm-passthrough"
        in (tmp_path / "out/cluster/node-labels.sh").read_text()
    )
    assert "KubeVirt deletes mdevs" in run.text


@pytest.mark.parametrize("kind", ["mig", "vgpu"])
def test_an_empty_config_file_is_not_taken_for_none(tmp_path, kind):
    (tmp_path / "empty.yml").touch()
    variables = {
        f"nvidia_{kind}_config_file": str(tmp_path / "empty.yml"),
        "nvidia_consumers_output_dir": str(tmp_path),
    }
    run = plays.play([], playbook="gpunode.provision.openshift", check=False, **variables)
    assert run.code and f"{kind}-configs" in run.text, run
