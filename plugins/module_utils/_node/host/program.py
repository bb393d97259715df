"""The gpu-node program: a zip of this package and its libraries, behind an interpreter line."""

from __future__ import annotations

import io
import os
import sys
import zipfile
import zlib
from functools import partial

from ..._core import files, system, versions
from ..._core.errors import Refused
from ..._core.plan import Plan
from . import bytecode, own_files

PATH = own_files.PROGRAM
MODE = 0o755
SYSTEM_PYTHON = "/usr/bin/python3"
# The entry of the zip that names the collection's release.
RELEASE = "RELEASE"


def interpreter() -> str:
    """The running Python, under the name that survives a distribution upgrade where it has one."""
    same = os.path.realpath(sys.executable) == os.path.realpath(SYSTEM_PYTHON)
    return SYSTEM_PYTHON if same else sys.executable


def executable(bundle: bytes) -> bytes:
    return f"#!{interpreter()} -I\n".encode() + bundle


def preflight(bundle: bytes) -> None:
    """For the start of a play, since later steps are planned only once the first have changed the node."""
    refuse_newer(bundle)
    own_files.refuse_anothers()


def refuse_newer(bundle: bytes) -> None:
    installed = None if own_files.is_anothers(PATH) else files.read_bytes(PATH)
    if not installed or installed.endswith(bundle):
        return
    theirs, ours = _release(installed), _release(bundle)
    if versions.key(theirs) > versions.key(ours):
        raise Refused(
            f"{PATH} is from release {theirs} of gpunode.provision, and this controller has release {ours}, which may "
            f"not know all that the node has to restore at boot. Nothing was changed. Use release {theirs} or later. "
            "To go back to an older one, first uninstall with that release."
        )


def _release(program: bytes) -> str:
    """Return "" for a damaged program, and for one from before 0.4.0. A suffix such as -rc1 is left out."""
    try:
        with zipfile.ZipFile(io.BytesIO(program)) as archive:
            return versions.find(archive.read(RELEASE).decode()) or ""
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError):
        return ""


def plan(bundle: bytes) -> Plan:
    """The bytecode comes and goes with the program, as no change of its own: a cleared cache is no drift."""
    result, content = Plan(), executable(bundle)
    if own_files.plan_write(Plan(), PATH, content, MODE):
        refuse_newer(bundle)
        result.add(f"write {PATH}", partial(_install, content))
    return result


def plan_absent() -> Plan:
    result = Plan()
    if os.path.lexists(PATH) and not own_files.is_anothers(PATH):
        result.add(f"remove {PATH}", _remove)
    return result


def _install(content: bytes) -> None:
    files.write(PATH, content, MODE)
    # On COS the program runs in a pod, under another Python.
    if not system.IS_COS:
        bytecode.write()


def _remove() -> None:
    bytecode.remove()
    files.remove(PATH)
