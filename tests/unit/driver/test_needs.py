"""What a driver needs beside it: kernel headers and the fabric manager."""

import os

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._node.gpu import daemons, pci, services
from ansible_collections.gpunode.provision.plugins.module_utils._node.packages.apt import apt

RUNNING = f"linux-headers-{os.uname().release}"


@pytest.mark.parametrize(
    ("installed", "held", "offered", "expected"),
    [
        (["linux-image-aws"], False, ["2", "1"], ["linux-headers-aws=1"]),
        (["linux-image-aws"], False, ["2"], ["linux-headers-aws"]),
        (["linux-image-aws"], True, ["2"], []),
        (["linux-image-aws", "linux-headers-aws"], False, ["2"], []),
        (["linux-image-generic-hwe-22.04"], False, ["1"], ["linux-headers-generic-hwe-22.04=1"]),
        (["linux-image-6.8.0-1-aws", "linux-image-unsigned-6.8.0-1-aws"], False, ["1"], []),
    ],
)
def test_headers_follow_the_kernel_without_upgrading_it(monkeypatch, installed, held, offered, expected):
    monkeypatch.setattr(apt, "installed", lambda: {name: apt.Package(name, "1", held, True) for name in installed})
    needs = apt.build_needs(lambda _name: offered, os.uname().release)
    assert [name for name in needs if name != RUNNING] == expected


@pytest.mark.parametrize(("driver", "needed"), [(None, True), ("nvidia-nvswitch", True), ("vfio-pci", False)])
def test_only_the_hosts_own_switches_need_a_fabric_manager(monkeypatch, driver, needed):
    monkeypatch.setattr(pci, "nvswitches", lambda: [pci.Device("0000:c4:00.0", 0x1AF1, driver)])
    assert (services.FABRIC_MANAGER in daemons.needed()) == needed
