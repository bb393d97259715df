"""Help with the markers that put tests into tiers."""

import pytest


def extended_except(default, values):
    """Return the values as parameters of a test, of which `make test` runs only `default`."""
    assert default in values
    return [pytest.param(value, marks=() if value == default else pytest.mark.extended) for value in values]
