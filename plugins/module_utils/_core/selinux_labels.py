"""SELinux labels. What is made under a temporary name gets its folder's label, whatever name it has in the end."""

from __future__ import annotations

import contextlib
import os
import shutil
import subprocess

SELINUX = "/sys/fs/selinux"
ATTRIBUTE = "security.selinux"
SEARCH_PATH = "/usr/sbin:/sbin"


def enabled() -> bool:
    """Return whether SELinux is on, even if it is permissive, since such a node may enforce tomorrow."""
    return os.path.exists(f"{SELINUX}/enforce")


def give(descriptor: int, label: bytes | None) -> bool:
    """Give a file's replacement its label, which an administrator may have chosen. Return whether it has it now."""
    if label is not None:
        with contextlib.suppress(OSError):
            os.setxattr(descriptor, ATTRIBUTE, label)
            return True
    return False


def restore(path: str) -> None:
    """Give a path the label that the policy has for it. Some file systems take none, so a failure is no error."""
    program = enabled() and shutil.which("restorecon", path=SEARCH_PATH)
    if program:
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            # pylint: disable-next=ansible-bad-function  # This also runs in gpu-node, which has no AnsibleModule.
            subprocess.run([program, path], stdin=subprocess.DEVNULL, capture_output=True, timeout=30, check=False)
