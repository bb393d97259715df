"""Call NVML on one GPU, each time in a new child. A handle left open would block resets and SR-IOV changes."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..._core.errors import Failed, GpuError
from ..gpu import kmod, nvml, roots
from ..host import isolate, records

CHANGE_SECONDS = 120


def driver_root() -> roots.DriverRoot:
    return roots.find((records.CDI.load() or {}).get("driver_root"))


def why_unavailable() -> str | None:
    if kmod.loaded() is None:
        return "The NVIDIA kernel module is not loaded."
    root = driver_root()
    return None if root.library(roots.NVML) else f"There is no {roots.NVML} under {root.path}."


def change(address: str, what: str, function: Callable[[Any], Any]) -> Any:
    """Call `function` with the GPU's handle. `what` completes "Could not ..."."""
    library = driver_root().library(roots.NVML)

    def work() -> Any:
        import pynvml

        with _started(library):
            return function(pynvml.nvmlDeviceGetHandleByPciBusId(address))

    try:
        kmod.refuse_if_stuck()
        return isolate.call("NVML", work, CHANGE_SECONDS)
    except GpuError as error:
        raise Failed(f"Could not {what} on GPU {address}: {str(error).rstrip('.')}.") from error


def ask(
    addresses: Sequence[str], function: Callable[[str, Any], Any], timeout: float = nvml.TIMEOUT
) -> tuple[dict[str, Any], dict[str, str]]:
    """Return the result of `function(address, handle)` for each GPU that answers, and why each other did not."""
    library = driver_root().library(roots.NVML)

    def one(address: str) -> tuple[str, Any, str | None]:
        import pynvml

        try:
            return address, function(address, pynvml.nvmlDeviceGetHandleByPciBusId(address)), None
        except (pynvml.NVMLError, GpuError) as error:
            return address, None, f"NVML cannot read GPU {address}: {str(error).rstrip('.')}."

    def produce() -> Iterator[Any]:
        with _started(library):
            yield from nvml.each_gpu(one, addresses, timeout)

    answers: dict[str, Any] = {}
    errors: dict[str, str] = {}
    stopped = why_unavailable()
    try:
        kmod.refuse_if_stuck()
        for address, answer, error in isolate.stream("NVML", produce, timeout) if addresses and not stopped else ():
            if error:
                errors[address] = error
            else:
                answers[address] = answer
    except GpuError as failure:
        stopped = str(failure)
    return answers, {address: errors.get(address, str(stopped)) for address in addresses if address not in answers}


@contextlib.contextmanager
def _started(library: str | None) -> Iterator[None]:
    import pynvml

    nvml.start(str(library))
    try:
        yield
    except pynvml.NVMLError as error:
        raise Failed(str(error)) from error
    finally:
        with contextlib.suppress(pynvml.NVMLError):
            pynvml.nvmlShutdown()
