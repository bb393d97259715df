"""`gpu-node serve`: keep a node provisioned from a DaemonSet's pod, and tell kubelet when it is."""

# pylint: disable=ansible-bad-function  # This runs in gpu-node, not in a module, so it may print.
from __future__ import annotations

import argparse
import json
import os
import signal
import threading
import time
import traceback
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..._core import files, names, system
from ..._core.errors import GpuError, Refused
from ..runtimes import plugin_settings
from . import host_root, provision
from .provision import Wish

READY, FAILED, NO_DRIVER, RESTARTED_IN_VAIN = "ready", "failed", "no-driver", "restarted-in-vain"
# Seconds until the next pass: at first, and at most if the outcome repeats.
PAUSES = {READY: (60, 60), FAILED: (5, 60), NO_DRIVER: (1, 10), RESTARTED_IN_VAIN: (600, 6 * 3600)}


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser("serve", help=f"keep the node at ${system.ROOT_VARIABLE} provisioned, from a pod")
    parser.add_argument("--toolkit", required=True, metavar="FOLDER", help="where the pod has the toolkit's programs")
    parser.add_argument(
        "--strategy", choices=plugin_settings.STRATEGIES, default="auto", help="the device list strategy"
    )
    parser.add_argument("--strict", action=argparse.BooleanOptionalAction, help="ignore requests by variable")
    parser.add_argument("--mig", action="store_true", help="wait until every GPU has MIG instances")
    parser.add_argument("--take-over", action="store_true", help="replace somebody else's handler nvidia-cdi")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    if not system.HOST_ROOT or not system.IS_COS:
        raise Refused(f"{system.ROOT_VARIABLE} must name the root of a node that runs Container-Optimized OS.")
    pod_root = f"/proc/{os.getpid()}/root"
    wish = Wish(
        pod_root + arguments.toolkit,
        arguments.strategy,
        arguments.strict,
        arguments.mig,
        arguments.take_over,
        allow_disruption=False,
    )
    # A pass that has begun is finished first, so that a rollout never cuts off a change to containerd.
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda _number, _frame: stopping.set())
    said: list[str] = []
    last, pause = None, 0
    while not stopping.is_set():
        outcome, lines = _one_pass(replace(wish, allow_disruption=has_consent()), pod_root)
        for line in lines:
            if line not in said:
                print(line, flush=True)
        if outcome == READY:
            Path(names.POD_READY_FILE).touch()
        else:
            Path(names.POD_READY_FILE).unlink(missing_ok=True)
        first, longest = PAUSES[outcome]
        pause = min(2 * pause, longest) if outcome == last else first
        last, said = outcome, lines
        stopping.wait(pause)
    return 0


def has_consent() -> bool:
    """Return whether a run that is under way lets a restart of containerd stop pods."""
    until = files.peek(names.POD_CONSENT_FILE)
    return until.isdigit() and time.time() < int(until)


def _one_pass(wish: Wish, pod_root: str) -> tuple[str, list[str]]:
    """Run one pass in a child, because there is no way back from the node's root."""
    with os.fdopen(os.memfd_create("outcome"), "w+") as report:
        pid = os.fork()
        if pid == 0:
            try:
                json.dump(_attempt(wish, pod_root), report)
                report.flush()
            finally:
                os._exit(0)
        os.waitpid(pid, 0)
        report.seek(0)
        outcome, lines = json.loads(report.read() or json.dumps([FAILED, ["Not ready: the last attempt was killed."]]))
    return outcome, lines


def _attempt(wish: Wish, pod_root: str) -> tuple[str, list[str]]:
    lines: list[str] = []
    try:
        host_root.move(pod_root)
        for line in provision.run(wish):
            lines.append(line)
    except provision.DriverError as error:
        return NO_DRIVER, [*lines, " ".join(str(error).split())]
    except (GpuError, OSError) as error:
        outcome = RESTARTED_IN_VAIN if isinstance(error, provision.RestartError) else FAILED
        return outcome, [*lines, f"Not ready: {' '.join(str(error).split())}"]
    except Exception:
        return FAILED, [*lines, traceback.format_exc()]
    return READY, [*lines, f"Ready: containerd offers the handler {provision.HANDLER}, and the spec has the GPUs."]
