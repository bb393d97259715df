"""What a file has besides its content: its owner, its mode, and its extended attributes, which include its ACL."""

from __future__ import annotations

import base64
import errno
import os
import stat
from dataclasses import dataclass, replace
from typing import Any

from . import selinux_labels

ACLS = ("system.posix_acl_access", "system.nfs4_acl")
# These vouch for one content, and the kernel would deny access to any other.
SIGNATURES = ("security.ima", "security.evm")


@dataclass(frozen=True)
class Attributes:
    uid: int
    gid: int
    mode: int
    """With an ACL, the group's bits are its mask, and not what the owning group may do."""
    extended: dict[str, bytes]

    @classmethod
    def of(cls, path: str) -> Attributes:
        status = os.stat(path)
        extended = {name: os.getxattr(path, name) for name in _names(path) if name not in SIGNATURES}
        return cls(status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode), extended)

    @classmethod
    def decode(cls, stored: dict[str, Any]) -> Attributes:
        extended = {name: base64.b64decode(value) for name, value in stored["extended"].items()}
        return cls(stored["uid"], stored["gid"], stored["mode"], extended)

    def encode(self) -> dict[str, Any]:
        extended = {name: base64.b64encode(value).decode() for name, value in self.extended.items()}
        return {"uid": self.uid, "gid": self.gid, "mode": self.mode, "extended": extended}

    @property
    def mode_without_acl(self) -> int:
        """Return the mode that admits nobody whom these attributes keep out."""
        return self.mode & 0o700 if ACLS[0] in self.extended else self.mode

    def with_mode(self, mode: int | None) -> Attributes:
        """Return these with another mode. That would change what the ACL grants, so it takes the ACL's place."""
        if mode is None or mode == self.mode:
            return self
        return replace(
            self, mode=mode, extended={name: each for name, each in self.extended.items() if name not in ACLS}
        )

    def give_to(self, descriptor: int) -> bool:
        """Set them on a new, private file, which is never open to more people. Return whether it got a label."""
        os.fchown(descriptor, self.uid, self.gid)
        if ACLS[0] in _names(descriptor):
            # It came from the folder's default ACL, and the mode would put it in force.
            os.removexattr(descriptor, ACLS[0])
        labelled = selinux_labels.give(descriptor, self.extended.get(selinux_labels.ATTRIBUTE))
        for name in sorted(self.extended.keys() - {selinux_labels.ATTRIBUTE}, key=lambda name: name in ACLS):
            try:
                os.setxattr(descriptor, name, self.extended[name])
            except OSError as error:
                raise OSError(error.errno, f"its attribute {name} cannot be kept ({error.strerror})") from error
        # An ACL brings its mode along, and on NFS a chmod would rewrite it.
        if stat.S_IMODE(os.fstat(descriptor).st_mode) != self.mode:
            os.fchmod(descriptor, self.mode)
        return labelled


def _names(file: str | int) -> list[str]:
    try:
        # A controller that is not Linux writes reports and bundles with this too.
        return os.listxattr(file) if hasattr(os, "listxattr") else []
    except OSError as error:
        if error.errno == errno.ENOTSUP:
            return []
        raise
