import inspect
import subprocess

import pytest
from harness import plays
from harness.simulation import Simulation


def starts_programs(function):
    """Return whether the function's file has imported a means to start other programs."""
    return any(
        value is subprocess or value is plays or (inspect.isclass(value) and issubclass(value, Simulation))
        for value in inspect.unwrap(function).__globals__.values()
    )


def pytest_itemcollected(item):
    """Such tests take a second or more each, and the others take milliseconds."""
    if starts_programs(item.function):
        item.add_marker(pytest.mark.spawns)
