"""Tell whether a gpu-node program was made from a bundle. Every module imports this, so it stands alone."""

from __future__ import annotations

import hashlib
import io
import os
import stat
import sys
import zipfile
import zlib

SYSTEM_PYTHON = "/usr/bin/python3"
# Container-Optimized OS keeps the program elsewhere, and without bytecode.
USUAL_PATH = "/usr/local/bin/gpu-node"
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, NotImplementedError)


def interpreter() -> str:
    """Return the running Python, under the name that survives a distribution upgrade where it has one."""
    same = os.path.realpath(sys.executable) == os.path.realpath(SYSTEM_PYTHON)
    return SYSTEM_PYTHON if same else sys.executable


def executable(bundle: bytes) -> bytes:
    return f"#!{interpreter()} -I\n".encode() + bundle


def digest(bundle: bytes) -> bytes:
    """Return the comment of the installed zip, which ends the file and says what it was made from."""
    return hashlib.sha256(executable(bundle)).hexdigest().encode()


def is_made_from(program: bytes, bundle: bytes) -> bool:
    if not (program.startswith(executable(b"")) and program.endswith(digest(bundle))):
        return False
    try:
        with zipfile.ZipFile(io.BytesIO(program)) as archive:
            return archive.testzip() is None
    except ZIP_ERRORS:
        return False


def compiled(bundle: bytes, path: str = USUAL_PATH) -> bytes | None:
    """Return the node's program if it is this bundle with its bytecode, and only root can have written it."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as stream:
            found = os.fstat(stream.fileno())
            if not stat.S_ISREG(found.st_mode) or found.st_uid or found.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
                return None
            program = stream.read()
    except OSError:
        return None
    return program if is_made_from(program, bundle) else None
