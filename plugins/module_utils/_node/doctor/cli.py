"""`gpu-node doctor` and `gpu-node bundle`."""

# pylint: disable=ansible-bad-function  # This runs in gpu-node, not in a module, so it may print.
from __future__ import annotations

import argparse
import json
import os

from ..._core import files
from . import examine, metrics, support, text

EXIT_UNHEALTHY = 3


def doctor(arguments: argparse.Namespace) -> int:
    diagnosis = examine.run(arguments.driver_root, arguments.timeout or examine.TIMEOUT)
    if arguments.textfile:
        files.write(os.path.abspath(arguments.textfile), metrics.render(diagnosis).encode(), 0o644)
    print(json.dumps(diagnosis, indent=2) if arguments.json else "\n".join(text.lines(diagnosis)))
    return 0 if diagnosis["healthy"] else EXIT_UNHEALTHY


def bundle(arguments: argparse.Namespace) -> int:
    names = support.write(arguments.file)
    print(f"Wrote {len(names)} files to {arguments.file}. Secrets were removed; look through it before you share it.")
    return 0
