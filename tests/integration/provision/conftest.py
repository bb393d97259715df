import pytest
from harness import snapshots
from lab import Node


@pytest.fixture
def bare():
    """Makes bare nodes, which are removed after the test."""
    made = []

    def create(platform="debian13", hardware="t4"):
        made.append(Node.create(f"bare{len(made)}", platform, hardware))
        return made[-1]

    yield create
    for node in made:
        node.remove()


@pytest.fixture
def ready():
    """Makes nodes that have had `site` with some variables and have booted since. They are removed after the test."""
    made = []

    def create(platform="debian13", hardware="t4", **site_variables):
        made.append(snapshots.provisioned(f"ready{len(made)}", platform, hardware, **site_variables))
        return made[-1]

    yield create
    for node in made:
        node.remove()


@pytest.fixture(scope="module")
def provisioned():
    """A node with 8 A100s after `site`. Each test leaves it healthy."""
    with snapshots.provisioned("provisioned", "debian13", "8xa100") as node:
        yield node
