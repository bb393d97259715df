"""A damaged record is named with its path by every reader, and holds no boot back."""

import copy
import json
import random
import sys
from pathlib import Path

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.boot import units
from ansible_collections.gpunode.provision.plugins.module_utils._node.cdi import previous
from ansible_collections.gpunode.provision.plugins.module_utils._node.doctor.faults import records as records_check
from ansible_collections.gpunode.provision.plugins.module_utils._node.gpu import inventory
from ansible_collections.gpunode.provision.plugins.module_utils._node.host import backups, records, state
from ansible_collections.gpunode.provision.plugins.module_utils._node.packages.rpm import record as rpm_record
from ansible_collections.gpunode.provision.plugins.module_utils._node.partitions import record
from ansible_collections.gpunode.provision.plugins.module_utils._node.partitions.vfio import binding as vfio_binding
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.containerd import record as containerd
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.docker import daemon, edits
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.k3s import planner as k3s
from ansible_collections.gpunode.provision.plugins.module_utils._node.upgrade import goal
from ansible_collections.gpunode.provision.plugins.module_utils._node.upgrade import journal as upgrade
from harness import FIXTURES
from harness.simulation import Simulation, bundle

# One of each kind, in the form of the first release that had format 1.
RECORDS = json.loads((FIXTURES / "records.json").read_text())
READERS = {
    "cdi": previous.recorded,
    "gpus": inventory.expected,
    "partitions": lambda: [layout.lines() for layout in record.load().values()],
    "vfio": lambda: [sorted(group) for group in vfio_binding.load().values()],
    "earlier": lambda: backups.can_restore("toolkit", "/no/config.toml"),
    "rpm": lambda: rpm_record.get("keys"),
    "containerd": lambda: sorted(containerd.load("/etc/containerd/config.toml").claims.keys.items()),
    "docker": lambda: edits.Record.load("/etc/docker/daemon.json").claim({}, ("features", "cdi")),
    "docker-change": daemon.DockerJournal.load,
    "k3s": lambda: {**k3s.load_record("k3s").handlers},
    "upgrade": lambda: goal.load(upgrade.load().new),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(state, "FOLDER", str(tmp_path))


def put(name, members):
    Path(records.by_name(name).path).write_text(json.dumps({"format": 1, **members}))


def places(value, path=()):
    if isinstance(value, (dict, list)):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key), value[key]
            yield from places(value[key], (*path, key))


def changed(members, path, value):
    holder = members = copy.deepcopy(members)
    for key in path[:-1]:
        holder = holder[key]
    if value is ...:
        del holder[path[-1]]
    else:
        holder[path[-1]] = value
    return members


@pytest.mark.parametrize("name", RECORDS)
def test_a_stored_record_opens_whole_with_members_of_a_later_release(name):
    put(name, RECORDS[name])
    READERS.get(name, dict)()
    assert list(records_check.check(None)) == []
    later = {**RECORDS[name], "later": {"more": {}}}
    put(name, later)
    assert records.by_name(name).load() == later


@pytest.mark.parametrize("name", RECORDS)
def test_a_record_that_is_empty_cut_off_or_no_object_is_named_by_the_doctor(name):
    for text in ("", records.by_name(name).render(RECORDS[name])[:-5], "[]", "null", '{"format": null}', "\0" * 64):
        Path(records.by_name(name).path).write_text(text)
        (finding,) = records_check.check(None)
        assert finding.id == "record-damaged" and f"{records.by_name(name).path} is damaged" in str(finding.plain())


@pytest.mark.parametrize("name", RECORDS)
def test_a_member_of_another_type_is_named(name):
    # These hold other people's values, or a daemon's answers.
    free = {"value", "before", "ours", "expected"} if name in ("docker", "docker-change", "requests") else set()
    for path, value in places(RECORDS[name]):
        if not free & set(path) and value is not None:
            put(name, changed(RECORDS[name], path, 1.5))
            with pytest.raises(GpuError, match=f"{records.by_name(name).path} is damaged: .*{path[0]}"):
                records.by_name(name).load()


@pytest.mark.parametrize("settings", [None, {"manage": None}, {"manage": [5]}])
def test_the_doctor_names_damaged_settings(settings):
    put("runtime-settings", {"settings": settings})
    (finding,) = records_check.check(None)
    assert f"{records.by_name('runtime-settings').path} is damaged: settings" in str(finding.plain())


def test_any_damage_is_read_or_named():
    chance, outcomes = random.Random(14), set()
    for _round in range(1500):
        name = chance.choice(list(READERS))
        path, _value = chance.choice(list(places(RECORDS[name])))
        put(name, changed(RECORDS[name], path, chance.choice([None, None, ..., 7, True, [None], {"a": None}, [[]]])))
        try:
            READERS[name]()
            outcomes.add("read")
        except GpuError as error:
            assert records.by_name(name).path in str(error), (name, path)
            outcomes.add("named")
    assert outcomes == {"read", "named"}


@pytest.mark.parametrize("name", ["containerd", "docker", "crio", "k3s", "earlier", "requests", "packages"])
def test_the_advice_says_what_removing_a_record_of_changes_would_cost(name):
    Path(records.by_name(name).path).touch()
    with pytest.raises(GpuError, match=r"Restore it .* uninstall cannot .* by hand"):
        records.by_name(name).load()


@pytest.mark.parametrize(
    ("name", "text", "has_spec"),
    [
        ("gpus", "", True),
        ("gpus", '{"format": 1, "addresses": null}', True),
        ("partitions", "", True),
        ("cdi", '{"format": 1, "spec_dirs": 5}', False),
        ("vfio", "[", False),
    ],
)
def test_a_boot_names_the_record_and_does_not_wait(name, text, has_spec):
    with Simulation("rhel-2xl40s") as node:
        node.write(node.folder / "gpu-node", bundle())
        node.write("/etc/gpu-node/cdi.json", '{"format": 1, "generator": "native"}')
        node.write(f"/etc/gpu-node/{name}.json", text)
        done = node.run(f"{sys.executable} {node.folder}/gpu-node apply --wait 3", check=False)
        said = done.stdout + done.stderr
        assert f"/etc/gpu-node/{name}.json is damaged" in said and "Waiting" not in said and "Traceback" not in said
        assert done.returncode == units.EXIT_NO_RETRY
        assert (node.run("test -s /var/run/cdi/nvidia.yaml", check=False).returncode == 0) == has_spec
