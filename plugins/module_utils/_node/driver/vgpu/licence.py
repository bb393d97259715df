"""Find out whether a guest's vGPUs are licensed."""

from __future__ import annotations

import re

from ...._core import commands
from ...._core.errors import Failed
from ...._core.wait import until_clear
from ...gpu import kmod

UNIT = "nvidia-gridd.service"
POLL_SECONDS = 2
NONE_TAKES_ONE = "nvidia-smi shows no GPU that takes a licence"


def lacking(report: str) -> str | None:
    """Return what is not licensed according to `nvidia-smi -q`, if anything.

    A GPU that is no vGPU may need no licence.
    """
    statuses = {}
    for address, block in re.findall(r"^GPU (\S+)\s*$((?:\n[ \t].*|\n\s*$)*)", report, re.MULTILINE):
        status = re.search(r"^\s*License Status\s*:[ \t]*(.*?)\s*$", block, re.MULTILINE)
        if re.search(r"Virtualization Mode\s*:\s*VGPU\s*$", block, re.MULTILINE) or (status and status[1] != "N/A"):
            statuses[address] = status[1] if status else "without a licence status"
    if not statuses:
        return NONE_TAKES_ONE
    bad = [f"GPU {address} is {status}" for address, status in statuses.items() if not re.match(r"Licensed\b", status)]
    return ", ".join(bad) or None


def ask() -> str | None:
    kmod.refuse_if_stuck()
    result = commands.run(["nvidia-smi", "-q"], check=False)
    return f"nvidia-smi failed: {result.reason}" if result.code else lacking(result.out)


def wait(seconds: int, token: str | None) -> None:
    if problem := until_clear(ask, seconds, POLL_SECONDS):
        raise Failed(
            f"No licence came within {seconds} s: {problem}. Check the token, the node's clock and the way to the "
            f"licence server. {UNIT} last said:\n{_journal(token)}"
        )


def _journal(token: str | None) -> str:
    argv = ["journalctl", "--boot", f"--unit={UNIT}", "--lines=10", "--output=cat", "--no-pager"]
    text = commands.run(argv, check=False).out.strip()
    for part in [token, *(part for part in re.split(r"[.\s]", token) if len(part) >= 8)] if token else ():
        text = text.replace(part, "********")
    return re.sub(r"eyJ[\w.-]{16,}", "********", text)[-2000:] or "nothing"
