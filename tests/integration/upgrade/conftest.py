import pytest
from harness.upgrades import OLD
from integration.provision.conftest import bare, ready

__all__ = ["bare", "ready"]


@pytest.fixture
def node(ready):
    """In service on the oldest driver."""
    return ready(nvidia_driver_package_version=OLD)
