"""Somebody's spec at our path, behind a link or in a linked folder, is kept and comes back."""

import json

import pytest
from harness.simulation import Simulation

SPEC, THEIRS = "/var/run/cdi/nvidia.yaml", "/etc/cdi/nvidia.yaml"
LISTING = "find /etc/cdi /run/cdi /srv/specs ! -type d -printf '%p %l %m ' -exec sh -c 'cat {} | cksum' ';' | sort"


@pytest.fixture(scope="module")
def simulation():
    with Simulation("ubuntu-t4") as node:
        node.module("cdi_spec")
        node.run(f"(echo '# hand-tuned by ops'; cat {SPEC}) > /srv/tuned.yaml")
        yield node


@pytest.fixture
def node(simulation):
    simulation.run("rm -rf /etc/cdi /run/cdi /srv/specs /etc/gpu-node; mkdir /etc/cdi /run/cdi /srv/specs")
    return simulation


@pytest.mark.parametrize(
    ("layout", "arguments"),
    [
        (f"cp /srv/tuned.yaml {THEIRS}; ln -s {THEIRS} {SPEC}", {}),
        (f"cp /srv/tuned.yaml /srv/specs/a.yaml; ln -s ../../srv/specs/a.yaml {THEIRS}; ln -s {THEIRS} {SPEC}", {}),
        (f"cp /srv/tuned.yaml {THEIRS}; rmdir /run/cdi; ln -s /etc/cdi /run/cdi", {}),
        (f"cp /srv/tuned.yaml {THEIRS}", {"path": THEIRS}),
        (f"ln -s {SPEC} {THEIRS}", {}),
        (f"ln -s {THEIRS} {SPEC}", {}),
    ],
    ids=["link", "chain", "linked folder", "our path", "link to ours", "dangling link"],
)
def test_it_is_set_aside_once_and_put_back(node, layout, arguments):
    node.run(layout)
    before = node.run(LISTING).stdout
    assert node.module("cdi_spec", **arguments)["changed"]
    assert "hand-tuned" not in node.read(arguments.get("path", SPEC))
    assert node.module("cdi_spec", **arguments)["changes"] == []
    assert node.module("cdi_spec", state="absent", **arguments)["changed"]
    assert node.run(LISTING).stdout == before
    assert node.module("cdi_spec", state="absent", **arguments)["changes"] == []


def test_our_own_spec_on_a_disk_is_replaced_and_not_kept(node):
    node.module("cdi_spec", path=THEIRS)
    assert node.module("cdi_spec", path=THEIRS, name_strategies=["index"])["changes"] == [f"write {THEIRS}"]
    node.module("cdi_spec", path=THEIRS, state="absent")
    assert node.run(LISTING).stdout == ""


def test_so_is_one_that_an_earlier_release_wrote(node):
    node.run(f"tail -n +2 /srv/tuned.yaml > {THEIRS}")
    node.write("/etc/gpu-node/cdi.json", json.dumps({"format": 1, "path": THEIRS}))
    assert node.module("cdi_spec", path=THEIRS, name_strategies=["index"])["changes"] == [f"write {THEIRS}"]


def test_a_link_that_is_made_again_and_again_is_kept_once(node):
    for _run in range(2):
        node.run(f"cp /srv/tuned.yaml /srv/specs/a.yaml; ln -sf /srv/specs/a.yaml {SPEC}")
        node.module("cdi_spec")
    assert node.run("ls -A /run/cdi").stdout.split() == ["nvidia.yaml", "nvidia.yaml.set-aside-by-gpu-node"]
