import pytest
from harness.rpm_nodes import RpmNode
from lab import Node


@pytest.fixture
def bare():
    """Makes bare nodes, which are removed after the test."""
    made = []

    def create(platform, hardware="t4"):
        made.append(Node.create(f"rpm{len(made)}", platform, hardware))
        return RpmNode(made[-1])

    yield create
    for node in made:
        node.remove()
