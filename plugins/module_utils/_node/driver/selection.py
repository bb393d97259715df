"""Choose the driver flavour and branch that a set of GPUs can use, without reading the node."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..._core import versions
from ..._core.errors import Refused
from ..gpu.pci import Device
from .variables import KUBESPRAY_ADVICE

FIRST_SUPPORTED_ID = 0x1340
FIRST_OPEN_ID = 0x1E00
FIRST_OPEN_ONLY_ID = 0x2900
GRACE_HOPPER_IDS = (0x2342, 0x2348)
LONG_TERM_BRANCHES = (620, 580)
# Then the other branches, the supported production branch first.
EVERY_BRANCH = (*LONG_TERM_BRANCHES, 595, 615, 610, 570, 550, 535)
LAST_BRANCH_BEFORE_TURING = 580
LAST_PROPRIETARY_BRANCH = 615
FIRST_BLACKWELL_BRANCH = 570


@dataclass(frozen=True)
class Wish:
    """The user asked for this. None leaves the choice to the hardware."""

    flavour: str | None = None
    branch: int | None = None
    version: str | None = None

    @classmethod
    def parse(cls, flavour: str, branch: str | None, version: str | None) -> Wish:
        if branch and not re.fullmatch(r"[1-9]\d\d", branch):
            raise Refused(f"The driver branch {branch!r} is not a number such as 580.")
        exact = re.fullmatch(r"(([1-9]\d\d)(?:\.\d+){1,2})(-[\w.+~]+)?", version or "")
        if version and not exact:
            raise Refused(
                f"The driver version {version!r} is not a version such as 580.178.04. Set nvidia_driver_version to a "
                f"whole version, or nvidia_driver_branch to a branch. {KUBESPRAY_ADVICE}"
            )
        if exact and branch and exact[2] != branch:
            raise Refused(
                f"The driver version {version} is not in branch {branch}. Set only one of the two. {KUBESPRAY_ADVICE}"
            )
        number = exact[2] if exact else branch
        return cls(None if flavour == "auto" else flavour, int(number) if number else None, exact[1] if exact else None)

    def unmet_by(self, version: str, flavour: str | None) -> str | None:
        if self.version not in (None, version):
            return f"version {self.version}"
        if self.branch not in (None, branch_of(version)):
            return f"branch {self.branch}"
        return f"the {self.flavour} flavour" if flavour and self.flavour not in (None, flavour) else None

    def refusal(self, message: str, had: str | None = None) -> Refused:
        """Return the error for a wish that cannot be met. A version other than the one `had` may be Kubespray's."""
        return Refused(message if self.version in (None, had) else f"{message} {KUBESPRAY_ADVICE}")

    def is_newer_than(self, version: str) -> bool:
        if self.version:
            return versions.key(self.version) > versions.key(version)
        return self.branch is not None and self.branch > branch_of(version)


@dataclass(frozen=True)
class Choice:
    flavour: str
    branches: tuple[int, ...]
    """The first one that the repository offers is installed."""
    version: str | None

    def __str__(self) -> str:
        return f"{self.flavour} driver {self.version or 'of branch ' + ' or '.join(map(str, self.branches))}"


def branch_of(version: str) -> int:
    return int(version.partition(".")[0])


def choose(gpus: Sequence[Device], wish: Wish, usual: tuple[int, ...] = LONG_TERM_BRANCHES) -> Choice:
    too_old = _named(gpus, range(FIRST_SUPPORTED_ID))
    before_turing = _named(gpus, range(FIRST_OPEN_ID))
    blackwell = _named(gpus, range(FIRST_OPEN_ONLY_ID, 0x10000))
    open_only = blackwell or _named(gpus, GRACE_HOPPER_IDS)
    if too_old:
        raise Refused(
            f"GPU {too_old} is too old: only the legacy drivers (470 and earlier) support it, and they are not "
            "installed by this collection. Remove that GPU, or bind it to vfio-pci."
        )
    if before_turing and open_only:
        raise Refused(
            f"These GPUs need different flavours of the driver: {before_turing} only the proprietary modules, "
            f"{open_only} only the open ones. A node loads one flavour, so move one kind to another node."
        )
    flavour = wish.flavour or ("proprietary" if before_turing else "open")
    unsupported = before_turing if flavour == "open" else open_only
    if unsupported:
        raise Refused(f"The {flavour} flavour does not support GPU {unsupported}. Leave the flavour at auto.")

    limits = [
        (before_turing, range(LAST_BRANCH_BEFORE_TURING + 1), f"GPU {before_turing} needs branch 580 or earlier"),
        (flavour == "proprietary", range(LAST_PROPRIETARY_BRANCH + 1), "the proprietary flavour ends with branch 615"),
        (blackwell, range(FIRST_BLACKWELL_BRANCH, 1000), f"GPU {blackwell} needs branch 570 or later"),
    ]
    branches: tuple[int, ...] = (wish.branch,) if wish.branch else usual
    for applies, allowed, reason in limits:
        branches = tuple(branch for branch in branches if not applies or branch in allowed)
        if not branches:
            raise wish.refusal(f"Driver branch {wish.branch} cannot be used: {reason}.")
    return Choice(flavour, branches, wish.version)


def _named(gpus: Sequence[Device], ids: Sequence[int]) -> str | None:
    return next((str(gpu) for gpu in gpus if gpu.device_id in ids), None)
