"""The tests that a child process runs on one device, or between two GPUs."""

from __future__ import annotations

import contextlib
import os
import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial

from ..._core import compute_mode, files
from ..._core.errors import Failed
from ..gpu import pci
from . import cuda, kernels, patterns
from . import messages as m
from .arithmetic import Calculation, Compute, Tensor
from .messages import Gate, Messages
from .patterns import GIB, MIB, Pattern, Region, WrongResult

# Each seed has its complement, so that bits are tried both ways.
SEEDS = (0xA5A5A5A5, 0x5A5A5A5A, 0x00000000, 0xFFFFFFFF)
COPY_SIZE, COPIES, TIMINGS = 256 * MIB, 2, 3
LEAST_COVERED = 0.5
# In each round of the burn, `compute` runs for about this long, and `tensor` this many times.
COMPUTE_SECONDS, TENSOR_SLOTS = 0.1, 4
# These errors tell of the node's software or settings, not of the GPU.
NOT_THE_GPU = {
    cuda.OUT_OF_MEMORY: "memory has run out",
    100: "CUDA finds no device",
    101: "CUDA does not find the device",
    102: "the vGPU has no licence",
    209: "the kernels do not suit this GPU",
    218: "the driver's compiler refuses the kernels",
    221: "the driver's libnvidia-ptxjitcompiler is missing",
    222: "the driver is too old for the kernels",
    223: "the driver's compiler is turned off",
    304: "the operating system has refused a call",
    800: "it is not permitted",
    801: "this device does not support it",
    802: "the fabric manager is not running, or not ready",
    803: "the libraries and the kernel module differ in version",
}


class Unavailable(Failed):
    """Somebody else holds a GPU that admits only one process."""


def guarded(libraries: Sequence[str], uuids: Sequence[str], gate: Gate, tests: Callable[..., Messages]) -> Messages:
    """Run `tests` with a context on each device, and turn the error that ends them into a verdict."""
    devices: list[cuda.Device] = []
    test = m.STARTING
    try:
        yield from gate.turn(m.START)
        yield [m.TEST, test]
        with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
            score.write("1000")
        devices = cuda.Driver(libraries, uuids).devices
        for device in devices:
            _open(device)
        for message in tests(*devices):
            test = message[1] if message[0] == m.TEST else test
            yield message
    except Failed as error:
        yield _verdict(error, test)
    yield [m.TEST, m.ENDING]
    for device in devices:
        device.close()


def _verdict(error: Failed, test: str) -> list[str]:
    if isinstance(error, cuda.CudaError):
        if error.function == "cuInit" or error.code in NOT_THE_GPU:
            cause = NOT_THE_GPU.get(error.code, "the doctor playbook looks for the cause")
            return [m.UNTESTED, f"In {test}, {error}: {cause}."]
        return [m.FAILED, f"In {test}, {error}."]
    kind = m.FAILED if isinstance(error, WrongResult) else m.BUSY if isinstance(error, Unavailable) else m.UNTESTED
    return [kind, f"In {test}, {error}."]


def _open(device: cuda.Device) -> None:
    mode = compute_mode.named(device.attribute(cuda.COMPUTE_MODE))
    if mode == compute_mode.PROHIBITED:
        raise Failed(f"the GPU's {compute_mode.PROHIBITS}")
    if device.attribute(cuda.MAJOR) < kernels.BASIC_FROM:
        raise Failed("the GPU is older than Maxwell, and cannot run the kernels")
    try:
        device.open()
    except cuda.CudaError as error:
        if error.code == cuda.DEVICE_UNAVAILABLE and mode == compute_mode.EXCLUSIVE:
            raise Unavailable("another process held the GPU, whose compute mode admits only one") from None
        raise
    device.compile(kernels.BASIC, "fill", "check", "compute")


def move_near(address: str) -> None:
    """Run on the processors next to a GPU, so that pinned memory comes from their NUMA node."""
    mask = int(files.peek(f"{pci.DEVICES}/{address}/local_cpus").replace(",", "") or "0", 16)
    if near := {cpu for cpu in os.sched_getaffinity(0) if mask >> cpu & 1}:
        os.sched_setaffinity(0, near)


def of_device(device: cuda.Device, *, gate: Gate, seconds: float, sharers: int, copies: bool) -> Messages:
    """Test a GPU or a MIG device, whose memory `sharers` compute instances share."""
    yield from gate.turn(m.WORK)
    yield [m.TEST, m.MEMORY]
    watch = cuda.Stopwatch(device)
    scratch = Region(device.allocate(2 * COPY_SIZE), 2 * COPY_SIZE)
    regions = patterns.take_most(device, sharers)
    yield from _memory(device, watch, Pattern(device, [scratch, *regions], "the memory"), sharers)

    # These come first, since a link that spoils the results on their way would look like a wrong multiprocessor.
    if copies:
        yield from _host_copies(device, watch, scratch, gate)
        yield from gate.turn(m.WORK)

    yield [m.TEST, m.COMPUTE]
    compute, tensor = Compute(device, scratch.address, 1), None
    compute.prove()
    if device.attribute(cuda.MAJOR) >= kernels.TENSOR_FROM:
        yield [m.TEST, m.TENSOR]
        device.compile(kernels.TENSOR, "tensor")
        tensor = Tensor(device, scratch.address + COPY_SIZE, TENSOR_SLOTS)
        tensor.prove()
    else:
        yield [m.NOTE, "Tensor cores are tested only from Ampere on."]

    yield from gate.turn(m.BURN)
    yield from _burn(device, compute, tensor, Pattern(device, regions, "the memory"), seconds, gate)
    if len(compute.reached) < device.multiprocessors:
        yield [m.UNTESTED, f"Only {len(compute.reached)} of {device.multiprocessors} multiprocessors got work."]


def _memory(device: cuda.Device, watch: cuda.Stopwatch, memory: Pattern, sharers: int) -> Messages:
    memory.fill(SEEDS[-1])
    memory.prove(SEEDS[-1])
    writes, reads = [], []
    for seed in SEEDS:
        yield [m.TEST, m.MEMORY]
        writes.append(watch.time(partial(memory.fill, seed)))
        reads.append(watch.time(partial(memory.check, seed)))
        memory.require_right()
    _free, total = device.memory()
    if memory.size * sharers < total * LEAST_COVERED:
        sizes = f"{memory.size / GIB:.1f} of {total / sharers / GIB:.1f} GiB"
        yield [m.UNTESTED, f"Only {sizes} of the memory could be had for the test."]
    if sharers == 1:
        yield [m.FIGURE, "memory_write_gb_s", memory.size / min(writes) / 1e9]
        yield [m.FIGURE, "memory_read_gb_s", memory.size / min(reads) / 1e9]
    # An integrated GPU shares its memory's bandwidth with the host.
    if not device.attribute(cuda.INTEGRATED):
        peak = 2 * device.attribute(cuda.MEMORY_KHZ) * device.attribute(cuda.BUS_BITS) / 8e6
        yield [m.FIGURE, "memory_peak_gb_s", peak]


def _host_copies(device: cuda.Device, watch: cuda.Stopwatch, scratch: Region, gate: Gate) -> Messages:
    yield [m.TEST, m.HOST]
    there, back = scratch.address, scratch.address + COPY_SIZE
    host = device.get("cuMemAllocHost_v2", COPY_SIZE)
    Pattern(device, [Region(there, COPY_SIZE)], "the source").fill(SEEDS[0])
    yield from gate.turn(m.COPY)
    yield [m.TEST, m.HOST]
    down = _rate(watch, partial(device.call, "cuMemcpyDtoHAsync_v2", host, there, COPY_SIZE, None))
    up = _rate(watch, partial(device.call, "cuMemcpyHtoDAsync_v2", back, host, COPY_SIZE, None))
    Pattern(device, [Region(back, COPY_SIZE)], "what was copied to the host and back").prove(SEEDS[0])
    yield [m.FIGURE, "gpu_to_host_gb_s", down]
    yield [m.FIGURE, "host_to_gpu_gb_s", up]


def _rate(watch: cuda.Stopwatch, copy: Callable[[], None]) -> float:
    """Return the best GB/s. The first timing also wakes the link."""

    def copies() -> None:
        for _copy in range(COPIES):
            copy()

    seconds = min(watch.time(copies) for _timing in range(TIMINGS))
    return COPIES * COPY_SIZE / seconds / 1e9


def _burn(
    device: cuda.Device, compute: Compute, tensor: Tensor | None, memory: Pattern, seconds: float, gate: Gate
) -> Messages:
    """Keep the GPU at work, and compare the results of each round while the next one runs.

    The parent opens the gate once it has read the GPU under load, and the burn does not end before that.
    """
    yield [m.TEST, m.BURNING]
    end, whole, of_tensor = time.monotonic() + seconds, cuda.Stopwatch(device), cuda.Stopwatch(device)
    times = min(max(round(COMPUTE_SECONDS / whole.time(compute.queue)), 1), 100)
    calculations: list[Calculation] = [compute, *filter(None, [tensor])]
    results: list[bytes] = []
    speeds, seed = [], SEEDS[0]

    def one_round() -> None:
        memory.fill(seed)
        for each in calculations:
            each.clear()
        compute.queue(times)
        if tensor:
            of_tensor.queue(tensor.queue)
        memory.check(seed)

    while not results or time.monotonic() < end or not gate.is_open:
        seed = (seed * 69069 + 1) & kernels.WORD
        whole.queue(one_round)
        for each, earlier in zip(calculations, results):
            each.require_right(earlier)
        whole.seconds()
        memory.require_right()
        results = [each.results() for each in calculations]
        speeds += [tensor.tflops(of_tensor.seconds())] if tensor else []
        yield [m.LOADED]
    for each, last in zip(calculations, results):
        each.require_right(last)
    if speeds:
        yield [m.FIGURE, "tensor_tflops", statistics.median(speeds)]


def of_pair(one: cuda.Device, other: cuda.Device, *, gate: Gate) -> Messages:
    """Copy each way. Without a direct path the driver copies through the host, and the speed says nothing new."""
    yield [m.TEST, m.PEERS]
    ways = ((one, other), (other, one))
    is_direct = all(source.get("cuDeviceCanAccessPeer", source.number, target.number) for source, target in ways)
    buffers = {}
    for source, target in ways:
        source.select()
        if is_direct:
            source.call("cuCtxEnablePeerAccess", target.context, 0)
        buffers[source] = Pattern(source, [Region(source.allocate(COPY_SIZE), COPY_SIZE)], "what was copied")
    yield from gate.turn(m.COPY)
    rates = []
    for seed, (source, target) in zip(SEEDS, ways):
        yield [m.TEST, m.PEERS]
        source.select()
        buffers[source].fill(seed)
        places = (buffers[target].regions[0].address, target.context, buffers[source].regions[0].address)
        copy = partial(source.call, "cuMemcpyPeerAsync", *places, source.context, COPY_SIZE, None)
        rates.append(_rate(cuda.Stopwatch(source), copy))
        target.select()
        buffers[target].prove(seed)
    if is_direct:
        yield [m.FIGURE, "peer_gb_s", min(rates)]
