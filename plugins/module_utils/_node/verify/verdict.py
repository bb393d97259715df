"""From what the probe printed to a verdict. Pure functions."""

from __future__ import annotations

import json
from dataclasses import dataclass

from ..cdi.devices import Device
from ..host.commands import Result

PROVED, BUSY, FAILED = "proved", "busy", "failed"


@dataclass(frozen=True)
class Verdict:
    status: str
    reason: str | None = None


def judge(device: Device, result: Result, *, isolated: bool) -> Verdict:
    try:
        report = json.loads(result.out.strip().rpartition("\n")[2])
        visible, nodes = report.get("visible"), report["nodes"]
    except (ValueError, KeyError, AttributeError):
        return Verdict(FAILED, f"the probe did not run: {result.reason}")
    others = [uuid for uuid in visible or [] if uuid != device.uuid]
    others += [] if others else [f"/dev/{name}" for name in nodes if name != f"nvidia{device.gpu.minor}"]
    if visible is not None and device.uuid not in visible:
        return Verdict(FAILED, f"NVML does not see {device.uuid}, only: {', '.join(visible) or 'no GPU'}")
    if isolated and others:
        return Verdict(FAILED, f"the container also got {', '.join(others)}, which it did not ask for")
    if "error" in report:
        return Verdict(FAILED, report["error"])
    if report["context"]:
        return Verdict(PROVED)
    return Verdict(BUSY, "it is in use, so CUDA was initialised but no context was opened")


def worst(verdicts: list[Verdict]) -> Verdict:
    return max(verdicts, key=lambda verdict: (PROVED, BUSY, FAILED).index(verdict.status))
