"""The gpu-node command."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

from .host.errors import NodeError
from .runtimes.containerd import cli as containerd_cli


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="gpu-node", description="Keep this node's GPUs usable by containers.")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    containerd_cli.register(subparsers)
    arguments = parser.parse_args(argv)
    try:
        return int(arguments.run(arguments))
    except (NodeError, OSError) as error:
        print(f"gpu-node: {error}", file=sys.stderr)
        return 1
