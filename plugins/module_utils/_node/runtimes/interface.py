"""Define what the collection needs of a container runtime. Each one implements this, and `registry` lists them."""

from __future__ import annotations

import argparse
import glob
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

from ..._core import files
from ..._core.plan import Plan
from .request import Request
from .transaction import worker
from .transaction.journal import Journal
from .transaction.planning import Transaction

USUAL_CDI_VERSION = "1.0.0"
# Each item has the name of a place, such as a file or a running daemon, and what it says.
Texts = Iterator[tuple[str, str]]


class Runtime(ABC):
    name: str
    """Users give this name in nvidia_runtime_manage, and its records and units carry it."""
    label: str
    """Messages call it this."""
    cdi_versions: ClassVar[dict[str, str]] = {}
    """From each of these releases on, it reads that CDI version. Earlier releases read no spec themselves."""
    is_standalone = True
    """People can start containers with it wherever it is installed. Otherwise `needed` has to look closer."""

    @abstractmethod
    def references(self, *, undone: bool) -> Texts:
        """Yield whatever can name a program for it to run. With `undone`, leave out what our changes put there."""

    def was_set_up(self) -> bool:
        """Return whether an earlier run set it up, so that no later run may pass over it."""
        return False


class ManagedRuntime(Runtime):
    """We edit this runtime's config, and its module calls `configure.run`."""

    journal: type[Journal]
    result: ClassVar[dict[str, Any]]
    """These are the return values of its module besides those of every transaction, as they are without a plan."""
    may_be_left_out = True
    """Where the node can spare it and nobody has asked for it, a refusal is only a warning."""

    def request(self, params: dict[str, Any]) -> Request:
        return Request.from_params(params)

    @abstractmethod
    def plan(self, request: Request, *, check: bool) -> Transaction[Any]:
        """Return what would meet the request, and change nothing. In a `check`, binaries may be yet to come."""

    def plan_for_boot(self, request: Request, bundle: bytes) -> Plan:
        """Return the steps that make the request outlast a boot, where its config does not."""
        return Plan()

    def has_our_header(self) -> bool:
        """Return whether one of its files shows a change of ours, whatever the records say."""
        return False

    def register_commands(self, subparsers: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
        """Add the sub-commands of gpu-node that its units run."""
        worker.register(subparsers, self.journal)


def read_matching(*patterns: str) -> Texts:
    return ((path, files.peek(path)) for pattern in patterns for path in sorted(glob.glob(pattern)))


def as_text(content: bytes | None) -> str:
    return (content or b"").decode(errors="replace")
