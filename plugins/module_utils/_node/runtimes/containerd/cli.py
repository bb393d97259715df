"""The gpu-node sub-commands that a containerd change runs from its units."""

from __future__ import annotations

import argparse

from . import worker


def register(subparsers: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    change = subparsers.add_parser("containerd-change", description="Internal: carry out the open containerd change.")
    change.add_argument("outcome", help="the file to report to")
    change.set_defaults(run=_change)
    restore = subparsers.add_parser(
        "containerd-restore", description="Internal: undo an unconfirmed containerd change."
    )
    restore.add_argument("--boot", action="store_true", help="restore the files only")
    restore.set_defaults(run=_restore)


def _change(arguments: argparse.Namespace) -> int:
    worker.work(arguments.outcome)
    return 0


def _restore(arguments: argparse.Namespace) -> int:
    print(worker.recover(boot=arguments.boot, may_restart=True))
    return 0
