"""The gpu-node program: a zip of this package and its libraries, behind an interpreter line."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from . import bytecode, layout
from .plan import Plan

PATH = f"{layout.BIN}/gpu-node"
SYSTEM_PYTHON = "/usr/bin/python3"


def interpreter() -> str:
    """The running Python, under the name that survives a distribution upgrade where it has one."""
    same = os.path.realpath(sys.executable) == os.path.realpath(SYSTEM_PYTHON)
    return SYSTEM_PYTHON if same else sys.executable


def executable(bundle: bytes) -> bytes:
    return f"#!{interpreter()} -I\n".encode() + bundle


def plan(bundle: bytes) -> Plan:
    result = Plan()
    result.file(PATH, executable(bundle), 0o755)
    # On COS the program runs in a pod, under another Python.
    return result if layout.IS_COS else _after(bytecode.write, result)


def plan_absent() -> Plan:
    result = Plan()
    result.no_file(PATH)
    return _after(bytecode.remove, result)


def _after(first: Callable[[], None], plan: Plan) -> Plan:
    """The bytecode comes and goes with the program, as no change of its own: a cleared cache is no drift."""

    def both(action: Callable[[], object]) -> None:
        first()
        action()

    return Plan([replace(step, action=partial(both, step.action)) for step in plan.steps])
