"""What a failed DKMS build is reported with."""

import os

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import Failed, GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.kernel import dkms

VERSION = "550.163.01"
TITLE = f"DKMS make.log for nvidia-current/{VERSION} for kernel 6.12.1-amd64 (x86_64)\n"
# What Debian's verbose builds print whether they fail or not.
NOISE = (
    f"  gcc-14 -Werror=date-time -Wno-error {'-Wall ' * 500} -c nvidia/nv.c\n"
    'echo >&2 "  ERROR: Kernel configuration is invalid.";\\\n'
)
MAKE = "make[2]: *** [Makefile:224: __sub-make] Error 2"


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.setattr(dkms, "TREES", str(tmp_path))
    path = tmp_path / f"nvidia-current/{VERSION}/build/make.log"
    path.parent.mkdir(parents=True)
    return path


@pytest.mark.parametrize(
    "cause",
    [
        "nvidia/nv-pci.c:237:9: error: too few arguments to function 'pci_resize_resource'",
        "nvidia/nv.c:30:10: fatal error: stdarg.h: No such file or directory",
        "ERROR: modpost: GPL-incompatible module nvidia.ko uses GPL-only symbol '__rcu_read_lock'",
        "/bin/sh: 1: gcc-12: not found",
        MAKE,
    ],
)
def test_the_cause_is_picked_from_megabytes_of_command_lines(log, cause):
    log.write_text(f"{TITLE}{NOISE * 1500}{cause}\n{NOISE}{cause}\n{MAKE}\n")
    assert dkms.build_errors(VERSION) == f"{log} says:\n{TITLE}{cause}"


def test_an_unknown_failure_gives_the_end_of_the_log(log):
    log.write_bytes(f"{TITLE}{NOISE * 9}".encode() + b"Killed \xff\n")
    message = dkms.build_errors(VERSION)
    assert "Killed" in message and len(message) < 2000


def test_only_a_build_of_this_run_explains_its_failure(log):
    log.write_text(f"{TITLE}old.c:1:1: error: old\n")
    os.utime(log, (0, 0))
    with pytest.raises(GpuError, match=r"^no network$"), dkms.explaining(VERSION):
        raise Failed("no network")
    with pytest.raises(GpuError, match=r"error: new\nheaders failed$"), dkms.explaining(VERSION):
        log.write_text(f"{TITLE}new.c:1:1: error: new\n")
        raise Failed("headers failed")
