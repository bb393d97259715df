"""The gpu-node program: a zip of this package and its libraries, behind an interpreter line."""

from __future__ import annotations

import os
import sys
from functools import partial

from . import bytecode, files, layout
from .plan import Plan

PATH = f"{layout.BIN}/gpu-node"
MODE = 0o755
SYSTEM_PYTHON = "/usr/bin/python3"


def interpreter() -> str:
    """The running Python, under the name that survives a distribution upgrade where it has one."""
    same = os.path.realpath(sys.executable) == os.path.realpath(SYSTEM_PYTHON)
    return SYSTEM_PYTHON if same else sys.executable


def executable(bundle: bytes) -> bytes:
    return f"#!{interpreter()} -I\n".encode() + bundle


def plan(bundle: bytes) -> Plan:
    """The bytecode comes and goes with the program, as no change of its own: a cleared cache is no drift."""
    result, content = Plan(), executable(bundle)
    if Plan().file(PATH, content, MODE):
        result.add(f"write {PATH}", partial(_install, content))
    return result


def plan_absent() -> Plan:
    result = Plan()
    if os.path.lexists(PATH):
        result.add(f"remove {PATH}", _remove)
    return result


def _install(content: bytes) -> None:
    files.write(PATH, content, MODE)
    # On COS the program runs in a pod, under another Python.
    if not layout.IS_COS:
        bytecode.write()


def _remove() -> None:
    bytecode.remove()
    files.remove(PATH)
