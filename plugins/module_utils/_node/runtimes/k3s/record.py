"""What was asked of K3s or RKE2 so far, and what of its folder we created."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, replace

from ...._core.errors import GpuError
from ...host import state
from ..request import Request


@dataclass(frozen=True)
class Record:
    handlers: dict[str, str] = field(default_factory=dict)
    container_annotations: dict[str, list[str]] = field(default_factory=dict)
    spec_dirs: list[str] | None = None
    default_handler: str | None = None
    created: list[str] = field(default_factory=list)
    """Templates and folders."""
    running: dict[str, str | None] = field(default_factory=dict)
    """After an edit without a restart: the files as the service read them, encoded."""
    invocation: str = ""
    """The start of the unit to which `running` applies."""

    def completing(self, request: Request) -> Request:
        """Our files are written anew at each run, so what is now unset comes from here."""
        back = request.take_back
        return replace(
            request,
            handlers={**self.handlers, **request.handlers},
            container_annotations={**self.container_annotations, **request.container_annotations},
            spec_dirs=None if "spec_dirs" in back else request.spec_dirs or self.spec_dirs,
            default_handler=None if "default_handler" in back else request.default_handler or self.default_handler,
        )

    def render(self) -> bytes:
        return state.render(asdict(self)).encode()


def load(program: str) -> Record:
    try:
        return Record(**state.load(program))
    except TypeError:
        raise GpuError(f"{state.path(program)} is not a record of this release. Restore it.") from None
