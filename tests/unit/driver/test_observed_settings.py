"""What a node without a record of settings tells of them. Its driver is not held, and has no persistence daemon."""

from types import SimpleNamespace

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._node.driver import settings
from ansible_collections.gpunode.provision.plugins.module_utils._node.host import records, state

ENABLED_BY_US = {"driver": {"units": {"nvidia-persistenced.service": False}}}


@pytest.mark.parametrize(
    ("stored", "starts", "declined"),
    [
        ({}, False, []),
        ({"driver": {"packages": ["nvidia-open"]}}, False, ["persistence_mode", "pin"]),
        ({"driver": {"held": ["nvidia-open"]}}, False, ["persistence_mode"]),
        ({"earlier": ENABLED_BY_US}, True, ["pin"]),
    ],
    ids=["only-the-spec", "installed", "adopted-and-pinned", "adopted-and-enabled"],
)
def test_a_setting_counts_as_declined_only_where_the_driver_role_has_run(
    monkeypatch, tmp_path, stored, starts, declined
):
    monkeypatch.setattr(state, "FOLDER", str(tmp_path))
    for name, content in {"cdi": {"generator": "auto"}, **stored}.items():
        records.by_name(name).save(content)
    package = SimpleNamespace(name="nvidia-open", version="580.65.06-1", held=False)
    manager = SimpleNamespace(
        has_preference=lambda _name: False,
        why_no_holds=lambda _adopted: None,
        installed=lambda: {package.name: package},
    )
    monkeypatch.setattr(settings.managers, "exists", lambda: True)
    monkeypatch.setattr(settings.managers, "native", lambda: manager)
    monkeypatch.setattr(settings.managers, "sources", lambda: SimpleNamespace(entry=lambda _name: (None, None)))
    monkeypatch.setattr(settings.roots, "DriverRoot", lambda: SimpleNamespace(library_version="580.65.06"))
    monkeypatch.setattr(settings.systemd, "booted", lambda: True)
    monkeypatch.setattr(settings.services, "starts_at_boot", lambda _unit: starts)
    found = settings._observe_driver({"repo_url": None})
    assert sorted(name for name, value in found.items() if value is False) == declined
