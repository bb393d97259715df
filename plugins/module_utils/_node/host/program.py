"""The gpu-node program: a zip of this package and its libraries, behind an interpreter line.

Compiling would be two thirds of a short run, so the installed zip also has a .pyc for each source. Python's own
importer passes over one that is for another Python or another source.
"""

from __future__ import annotations

import importlib.util
import io
import marshal
import os
import shutil
import stat
import zipfile
from functools import partial

from ..._core import files, system, versions
from ..._core.errors import Refused
from ..._core.plan import Plan
from . import own_files, program_file

PATH = own_files.PROGRAM
MODE = 0o755
# The entry of the zip that names the collection's release.
RELEASE = "RELEASE"
# Releases up to 0.4.0 kept bytecode here.
OLD_CACHE = "/var/cache/gpu-node"
# The flags of a .pyc that is checked against the hash of its source (PEP 552).
CHECKED_HASH = (0b11).to_bytes(4, "little")


def preflight(bundle: bytes) -> None:
    """Raise Refused if the program could not be installed. A play asks before its first change of the node."""
    refuse_newer(bundle)
    own_files.refuse_anothers()


def installed() -> bytes:
    """Return the content of the node's gpu-node, which is empty unless it has one of ours."""
    return b"" if own_files.is_anothers(PATH) else files.read_bytes(PATH, own_files.MAX_BYTES) or b""


def refuse_newer(bundle: bytes) -> None:
    theirs, ours = _release(installed()), _release(bundle)
    if theirs and versions.key(theirs) > versions.key(ours):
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
    except program_file.ZIP_ERRORS:
        return ""


def plan(bundle: bytes) -> Plan:
    result = Plan()
    own_files.refuse_anothers([PATH])
    if not _is_current(bundle):
        refuse_newer(bundle)
        result.add(f"write {PATH}", partial(_install, bundle))
    return result


def plan_absent() -> Plan:
    result = Plan()
    if os.path.lexists(PATH) and not own_files.is_anothers(PATH):
        result.add(f"remove {PATH}", _remove)
    return result


def _is_current(bundle: bytes) -> bool:
    return program_file.is_made_from(installed(), bundle) and stat.S_IMODE(os.stat(PATH).st_mode) == MODE


def _install(bundle: bytes) -> None:
    content = io.BytesIO(bundle)
    with zipfile.ZipFile(content, "a") as archive:
        if "__main__.py" not in archive.namelist():
            raise RuntimeError("This module was sent only libraries, so it cannot install gpu-node.")
        archive.comment = program_file.digest(bundle)
        # On COS the program runs in a pod, under another Python.
        if not system.IS_COS:
            _add_bytecode(archive)
    files.write(PATH, program_file.executable(content.getvalue()), MODE)
    shutil.rmtree(OLD_CACHE, ignore_errors=True)


def _add_bytecode(archive: zipfile.ZipFile) -> None:
    for name in archive.namelist():
        if name.endswith(".py"):
            source = archive.read(name)
            header = importlib.util.MAGIC_NUMBER + CHECKED_HASH + importlib.util.source_hash(source)
            code = compile(source, f"{PATH}/{name}", "exec", dont_inherit=True, optimize=0)
            archive.writestr(zipfile.ZipInfo(f"{name}c"), header + marshal.dumps(code), zipfile.ZIP_DEFLATED)


def _remove() -> None:
    shutil.rmtree(OLD_CACHE, ignore_errors=True)
    files.remove(PATH)
