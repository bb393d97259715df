"""Read what the kernel has said in this boot about the driver and its GPUs."""

from __future__ import annotations

import re

from ..._core import commands
from ..._core.errors import Failed, GpuError

SOURCES = (("dmesg",), ("journalctl", "--dmesg", "--boot", "--output=cat", "--no-pager", "--lines=20000"))
SECONDS = 5
MAX_MESSAGES = 2000
_OURS = re.compile(r"nvrm|nvidia|nouveau|vfio|unsigned module|module with unavailable key", re.IGNORECASE)
# The driver says these in a good boot, at the level of an error.
_HARMLESS = re.compile(r"FBHUB Interrupt detected\. Clearing it|Persistence mode is deprecated")
# How a line goes on. The open modules begin a new message with the name of a function.
_CONTINUATION = re.compile(r"(?!\w+: )[a-z(]|NVIDIA \d|System Processor")
_STAMP = re.compile(r"^\s*(<\d+>)?(\[[^\]]*\]\s*)?")


def read() -> list[str]:
    """Return the messages, oldest first."""
    reasons = []
    for argv in SOURCES:
        try:
            text = commands.run(argv, timeout=SECONDS).out
        except GpuError as error:
            reasons.append(str(error))
            continue
        if argv[0] == "dmesg" or text.strip(" \n-") not in ("", "No entries"):
            return messages(text)
    raise Failed(f"The kernel log cannot be read; that usually takes root. {reasons[0]}")


def messages(text: str) -> list[str]:
    """Return the messages about GPUs, joining each sentence that the driver has folded over several NVRM lines."""
    found: list[str] = []
    for line in filter(_OURS.search, text.splitlines()):
        line = _STAMP.sub("", line)[:500].strip()
        rest = line.removeprefix("NVRM:").strip()
        goes_on = line != rest and found and found[-1].startswith("NVRM:") and len(found[-1]) < 1000
        if goes_on and _CONTINUATION.match(rest) and found[-1][-1] not in ".!":
            found[-1] += f" {rest}"
        else:
            found.append(line)
    return [message for message in found if not _HARMLESS.search(message)][-MAX_MESSAGES:]
