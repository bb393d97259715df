"""What a runtime keeps when a request leaves a setting out, and what an empty value takes back."""

import json
import os
from pathlib import Path
from types import SimpleNamespace

import pytest
import tomllib
from ansible_collections.gpunode.provision.plugins.module_utils._node.host import records, state
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.containerd import (
    edit,
    nodeadm,
    previous,
    record,
)
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.containerd_shared import config, handlers
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.crio import config as crio_config
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.crio import drop_in
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.docker import document, edits
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.k3s import forecast, goal
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.k3s.planner import Record as K3sRecord
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.request import Request

V1_7, V2_1 = (1, 7, 24), (2, 1, 4)
CRI = {V1_7: 'plugins."io.containerd.grpc.v1.cri"', V2_1: 'plugins."io.containerd.cri.v1.runtime"'}
CHOSEN = {"default_handler": "nvidia", "spec_dirs": ["/opt/cdi"]}
EMPTY = {"default_handler": "", "spec_dirs": []}


def asked(**params):
    return Request.from_params(params)


def stock(release, settings=""):
    runc = 'containerd.runtimes.runc.runtime_type = "io.containerd.runc.v2"\n'
    return f"version = {2 if release == V1_7 else 3}\n[{CRI[release]}]\n{settings}{runc}"


def save(changes):
    for path, content in changes.items():
        os.makedirs(os.path.dirname(path), exist_ok=True)
        Path(path).write_bytes(content)


class Containerd:
    def __init__(self, folder, release, settings=""):
        self.root, self.release, self.record = folder / "config.toml", release, record.Record()
        self.root.write_text(stock(release, settings))

    def load(self):
        return config.load(str(self.root), self.release)

    def run(self, **params):
        """The record is left without the CDI switch, as earlier releases wrote it."""
        found = self.load()
        request = previous.completed(found, asked(**params), self.record)
        added = edit.add_handlers(previous.taken_back(found, found, request, self.record), request, self.record.claims)
        self.record = record.updated(self.record, found, added.config.changes_from(found), added.claims)
        save(added.config.changes_from(found))
        table = handlers.in_force(self.load())
        return table["containerd"]["default_runtime_name"], table.get("cdi_spec_dirs"), table["enable_cdi"]


@pytest.mark.parametrize("release", [V1_7, V2_1])
def test_containerd_keeps_its_settings_and_gets_its_owners_back(tmp_path, release):
    node = Containerd(tmp_path, release, 'cdi_spec_dirs = ["/theirs"]\n')
    assert node.run(**EMPTY, enable_cdi=False) == ("runc", ["/theirs"], False)
    assert node.run(**CHOSEN) == node.run() == ("nvidia", ["/opt/cdi"], False)
    assert node.run(**EMPTY, enable_cdi=True) == node.run() == ("runc", ["/theirs"], True)


def test_taking_settings_back_leaves_no_trace_in_the_file(tmp_path):
    node = Containerd(tmp_path, V1_7)
    node.root.write_text(
        f'version = 2\n[{CRI[V1_7]}.containerd.runtimes.runc]\nruntime_type = "io.containerd.runc.v2"\n'
    )
    node.run()
    before = node.root.read_text()
    node.run(**CHOSEN, enable_cdi=False)
    node.run(**EMPTY, enable_cdi=True)
    assert node.root.read_text() == before


def test_cdi_that_somebody_else_turned_off_is_turned_on_again(tmp_path):
    node = Containerd(tmp_path, V1_7)
    node.run()
    node.root.write_text(node.root.read_text().replace("enable_cdi = true", "enable_cdi = false"))
    assert node.run()[2] is True


def test_a_snippet_keeps_the_settings_in_force(tmp_path):
    node = Containerd(tmp_path, V2_1)
    node.run(**CHOSEN, enable_cdi=False)
    request = previous.for_snippet(node.load(), asked(), node.record)
    assert (request.default_handler, request.spec_dirs, request.enable_cdi) == ("nvidia", ["/opt/cdi"], False)
    request = previous.for_snippet(node.load(), asked(**EMPTY), node.record)
    assert (request.default_handler, request.spec_dirs) == (None, None)


def test_the_next_boot_on_eks_keeps_them_too():
    stored = nodeadm.BootRequest().completed_by(asked(**CHOSEN, enable_cdi=False)).completed_by(asked())
    assert (stored.default_handler, stored.spec_dirs, stored.enable_cdi) == ("nvidia", ["/opt/cdi"], False)
    stored = stored.completed_by(asked(**EMPTY))
    assert (stored.default_handler, stored.spec_dirs) == (None, None)


def k3s(folder, release, copy=None, **params):
    """Return the drop-in's CRI table after a run, or None if there is no drop-in."""
    (folder / "config.toml").write_text(stock(release))
    request = asked(**params, copy_cri_table=copy)
    ahead = forecast.make(str(folder), release, ["/usr/local/bin", "/usr/bin"], request.handlers)
    content = goal.make(ahead, request).drop_in
    save({ahead.drop_in: content} if content else {})
    return content and next(iter(tomllib.loads(content.decode())["plugins"].values()))


def test_k3s_keeps_its_copy_of_the_cri_table_until_told_otherwise(tmp_path):
    assert k3s(tmp_path, V1_7) is None
    assert k3s(tmp_path, V1_7, copy=True)["enable_cdi"] is True
    assert k3s(tmp_path, V1_7)["enable_cdi"] is True
    assert k3s(tmp_path, V1_7, copy=False) is None


def test_k3s_keeps_cdi_off(tmp_path):
    assert k3s(tmp_path, V2_1, enable_cdi=False) == k3s(tmp_path, V2_1) == {"enable_cdi": False}
    assert k3s(tmp_path, V2_1, enable_cdi=True) is None


def test_k3s_forgets_what_is_taken_back():
    earlier = K3sRecord(**CHOSEN)
    assert earlier.completing(asked()).default_handler == "nvidia"
    request = earlier.completing(asked(**EMPTY))
    assert (request.default_handler, request.spec_dirs) == (None, None)


def test_crio_forgets_what_is_taken_back():
    theirs, ours = crio_config.merge({}, "1.33.0"), crio_config.Settings()
    chosen = drop_in.render(theirs, crio_config.Settings(), asked(**CHOSEN))
    ours.update(chosen, "ours")
    assert drop_in.render(theirs, ours, asked()) == chosen
    assert drop_in.render(theirs, ours, asked(**EMPTY)) == drop_in.render(theirs, crio_config.Settings(), asked())


def test_docker_keeps_cdi_off_and_gets_its_owners_default_back():
    def run(content, earlier, **params):
        data = document.parse(content, "daemon.json")
        request = edits.completed(data, [], "26.1.5", asked(**params), earlier)
        members = edits.wanted(data, [], "26.1.5", request, earlier)[0]
        return edits.apply(content, data, members, earlier)

    theirs = b'{"default-runtime": "crun", "runtimes": {"crun": {"path": "/usr/bin/crun"}}}'
    chosen = run(theirs, edits.Record(), default_handler="nvidia", enable_cdi=False)
    assert run(*chosen)[0] == chosen[0] and b"features" not in chosen[0]
    data = json.loads(run(*chosen, default_handler="", enable_cdi=True)[0])
    assert (data["default-runtime"], data["features"]) == ("crun", {"cdi": True})


@pytest.mark.parametrize("release", [V1_7, V2_1])
def test_eks_without_a_record_for_the_boot_keeps_what_we_set_but_not_what_nodeadm_did(tmp_path, monkeypatch, release):
    node = Containerd(tmp_path, release, 'cdi_spec_dirs = ["/theirs"]\n')
    found = SimpleNamespace(config_path=str(node.root), version=lambda: ".".join(map(str, release)))
    monkeypatch.setattr(state, "FOLDER", str(tmp_path))
    monkeypatch.setattr(nodeadm, "DROP_IN", str(tmp_path / "unit.conf"))
    monkeypatch.setattr(nodeadm.program, "plan", lambda _bundle: nodeadm.Plan())
    monkeypatch.setattr(nodeadm.daemon, "find", lambda *_arguments: found)
    monkeypatch.setattr(record, "load", lambda _path: node.record)

    def next_boot(**params):
        records.NODEADM.remove()
        nodeadm.plan(asked(**params), b"").apply()
        return nodeadm.load()

    node.run()
    assert next_boot() == nodeadm.BootRequest(asked().handlers)
    own = {"name": "own", "binary": "/bin/own", "container_annotations": ["a/*"]}
    node.run(handlers=[own], default_handler="own", spec_dirs=["/opt/cdi"])
    every = {**asked().handlers, "own": "/bin/own"}
    assert next_boot() == nodeadm.BootRequest(every, {"own": ["a/*"]}, ["/opt/cdi"], "own")
    assert next_boot(**EMPTY) == nodeadm.BootRequest(every, {"own": ["a/*"]})
