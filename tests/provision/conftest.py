import pytest
from harness import plays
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


@pytest.fixture(scope="module")
def provisioned():
    """A node with 8 A100s after `site`. Each test leaves it healthy."""
    with Node.create("provisioned", "debian13", "8xa100") as node:
        plays.play(node)
        yield node
