"""Getting what other programs have installed onto the disk. DKMS, NVIDIA's installer and GRUB leave it in the cache."""

from __future__ import annotations

import os

from ..._core import commands

SYSTEM_FOLDERS = ("/usr", "/etc", "/boot", "/lib/modules", "/var/lib")


def flush_system() -> None:
    """Write out the file systems that hold the system's files. A plain sync would also wait for every network mount."""
    commands.run(["sync", "--file-system", *filter(os.path.isdir, SYSTEM_FOLDERS)], timeout=1200)
