"""Track the files that the scripts of the toolkit's packages write: config.toml, and their refresh unit's spec."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial

from ..._core import commands, files
from ..._core.errors import GpuError
from ..._core.plan import Plan
from ..cdi import own_spec
from ..cdi.settings import Settings
from ..gpu import toolkit
from ..host import backups, own_files

STOCK_SPEC = Settings().target


@contextlib.contextmanager
def installing() -> Iterator[None]:
    """Guard an install, whose packages leave their config behind and start a unit that overwrites its spec's path."""
    with backups.changing(backups.TOOLKIT, toolkit.CONFIG), own_spec.sparing(STOCK_SPEC):
        yield


@contextlib.contextmanager
def removing() -> Iterator[None]:
    """Guard a removal, in which dpkg first finishes an install that was cut off, and so runs those scripts."""
    with installing() if backups.can_restore(backups.TOOLKIT, toolkit.CONFIG) else own_spec.sparing(STOCK_SPEC):
        yield


def plan_settle() -> Plan:
    """Plan to claim the config after an install that was cut off, if it is just what the packages would write."""
    result = Plan()
    before = backups.before_unnoted_change(backups.TOOLKIT, toolkit.CONFIG)
    # A power cut leaves a new file empty.
    if before is not None and files.read_bytes(toolkit.CONFIG) in (b"", _rewritten(before)):
        result.add(
            f"note that the packages wrote {toolkit.CONFIG}", partial(backups.note, backups.TOOLKIT, toolkit.CONFIG)
        )
    return result


def plan_remove_spec(package_files: Sequence[str]) -> Plan:
    """Plan to remove the unit's spec. It names the toolkit's hooks, so no container could start once they are gone."""
    result = Plan()
    has_unit = any(os.path.basename(path) == toolkit.REFRESH_UNIT for path in package_files)
    if has_unit and own_spec.is_volatile(STOCK_SPEC) and not os.path.islink(STOCK_SPEC):
        own_files.plan_remove(result, STOCK_SPEC)
    return result


def _rewritten(config: bytes) -> bytes:
    """Return what `nvidia-ctk config` makes of a file, as the packages call it, or nothing if it does not run."""
    with contextlib.suppress(GpuError), tempfile.TemporaryDirectory() as folder:
        if config:
            files.write(f"{folder}/config.toml", config)
        argv = [toolkit.ctk() or "nvidia-ctk", "--quiet", "config", f"--config-file={folder}/config.toml", "--in-place"]
        commands.run(argv, timeout=30)
        return files.read_bytes(f"{folder}/config.toml") or b""
    return b""
