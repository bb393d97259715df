"""Tell beforehand what would fail the verification on any driver. It asks no GPU and runs no probe."""

from __future__ import annotations

from ..._core.errors import GpuError
from ..cdi import previous
from ..cdi.settings import Settings
from ..gpu import nvml, roots
from ..partitions import workload
from ..runtimes import settings
from .strategies import Chooser


def problems(handlers: list[str], runtimes: list[str] | None) -> list[str]:
    """Return what is wrong with the runtimes. The arguments are those of the gpu_verify module."""
    if workload.current() != workload.CONTAINER:
        return []
    spec = previous.recorded() or Settings()
    chooser = Chooser(handlers, settings.managed(runtimes), spec, b"", roots.find(spec.driver_root), nvml.TIMEOUT)
    try:
        strategies = chooser.choose()
    except GpuError as error:
        return [str(error)]
    return [*(problem for strategy in strategies for problem in strategy.problems), *chooser.unproved(strategies)]
