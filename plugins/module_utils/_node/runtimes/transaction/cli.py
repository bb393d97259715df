"""The gpu-node sub-commands that a change runs from its units."""

from __future__ import annotations

import argparse

from . import worker
from .journal import Journal


def register(subparsers: argparse._SubParsersAction[argparse.ArgumentParser], kind: type[Journal]) -> None:
    change = subparsers.add_parser(f"{kind.KIND}-change", description=f"Internal: carry out a {kind.LABEL} change.")
    change.add_argument("outcome", help="the file to report to")
    change.set_defaults(run=_change, kind=kind)
    restore = subparsers.add_parser(
        f"{kind.KIND}-restore", description=f"Internal: undo an unconfirmed {kind.LABEL} change."
    )
    restore.add_argument("--boot", action="store_true", help="restore the files only")
    restore.set_defaults(run=_restore, kind=kind)


def _change(arguments: argparse.Namespace) -> int:
    worker.work(arguments.kind, arguments.outcome)
    return 0


def _restore(arguments: argparse.Namespace) -> int:
    print(worker.recover(arguments.kind, boot=arguments.boot, may_restart=True))
    return 0
