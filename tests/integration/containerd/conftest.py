import os
from pathlib import Path

import pytest
from integration.containerd.rig import PLATFORMS, Rig
from lab import Node

FOLDER = Path(__file__).parent


@pytest.fixture(scope="module")
def nodes():
    """Makes the node for a release of containerd. Only one exists at a time."""
    current = {}

    def rig_for(release):
        if release not in current:
            current.clear()
            current[release] = Rig(Node.create(name, platform=PLATFORMS[release], hardware="none"), release)
        return current[release]

    name = f"containerd-{os.getpid()}"
    yield rig_for
    Node(name).remove()


@pytest.fixture
def rig(request, nodes):
    """Tests choose the release by indirect parametrization."""
    return nodes(request.param)


def pytest_collection_modifyitems(items):
    """Run the tests of one release together, so that each node boots once."""
    places = [index for index, item in enumerate(items) if "nodes" in item.fixturenames and item.path.parent == FOLDER]
    ordered = sorted((items[index] for index in places), key=lambda item: (item.path, item.callspec.params["rig"]))
    for index, item in zip(places, ordered):
        items[index] = item
