"""How probes are run and narrowed down. A shell script plays each container."""

import json
import shlex
from dataclasses import replace

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._node.gpu import nvml
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.containerd_shared.settings import Handler
from ansible_collections.gpunode.provision.plugins.module_utils._node.verify import schedule
from ansible_collections.gpunode.provision.plugins.module_utils._node.verify.attempt import Command
from ansible_collections.gpunode.provision.plugins.module_utils._node.verify.runners import Route
from ansible_collections.gpunode.provision.plugins.module_utils._node.verify.strategies import Strategy

pytestmark = pytest.mark.spawns
ROUTES = [Route(name, Handler("runc", name, {}), "uuid") for name in ("first", "second")]
HANG = "sleep 600"


class Node:
    def __init__(self, count=8):
        self.gpus = [
            nvml.Gpu(n, f"GPU-{n}", "A100", f"0000:0{n}:00.0", 0, n, 1, "8.0", "disabled", "disabled", [], False)
            for n in range(count)
        ]
        self.busy, self.started = set(), []
        # Each of these returns the shell commands that come before the container's view, or a device's answer.
        self.before_view = lambda _indexes: ":"
        self.before_answer = lambda _index, _indexes: ":"

    def observe(self):
        return nvml.Snapshot(gpus=[replace(gpu, busy=gpu.index in self.busy) for gpu in self.gpus])

    def command(self, group, route):
        indexes = [device.gpu.index for device in group.members]
        self.started.append((route.name, indexes))
        view = {"nodes": [f"nvidia{index}" for index in indexes], "visible": [each.uuid for each in group.members]}
        lines = [self.before_view(indexes), f"echo {shlex.quote(json.dumps(view))}"]
        for device in group.tested:
            answer = shlex.quote(json.dumps({"uuid": device.uuid, "context": not device.busy}))
            lines.append(f"({self.before_answer(device.gpu.index, indexes)}; echo {answer}) &")
        return Command(["sh", "-c", "\n".join([*lines, "wait"])])

    def failures(self, timeout=60):
        prober = schedule.Prober(self.observe(), self.observe, timeout)
        self.verdicts = prober.probe(Strategy("containerd", "handler", self, ROUTES), True)
        assert [route.name for _device, route, _found in self.verdicts] == ["first"] * len(self.gpus) + ["second"]
        return {device.gpu.index: found.reason for device, _route, found in self.verdicts if found.status == "failed"}


@pytest.fixture(autouse=True)
def work(monkeypatch, tmp_path):
    monkeypatch.setattr(schedule, "WORK", str(tmp_path))


def test_eight_sound_gpus_take_six_containers():
    node = Node()
    assert not node.failures() and len(node.started) == 6


def test_a_runtime_that_exits_0_and_starts_nothing_proves_nothing():
    node = Node()
    node.before_view = lambda _indexes: "exit 0"
    assert list(node.failures()) == list(range(8))


@pytest.mark.parametrize("bad", range(8))
def test_an_entry_that_keeps_containers_from_starting_fails_its_own_device(bad):
    node = Node()
    node.before_view = lambda indexes: "echo unresolvable >&2; exit 1" if bad in indexes else ":"
    assert node.failures() == {bad: "through first (first), the probe did not run: unresolvable"}


@pytest.mark.parametrize("spreads", [False, True], ids=["alone", "with its container"])
@pytest.mark.parametrize("bad", [0, 1, 7])
def test_a_gpu_that_hangs_cuda_costs_only_its_own_verdict(bad, spreads):
    node = Node()
    node.before_answer = lambda index, indexes: HANG if index == bad or (spreads and bad in indexes) else ":"
    failures = node.failures(timeout=4)
    assert list(failures) == [bad] and "of its last answer on another device" in failures[bad]


def test_our_own_stuck_process_does_not_turn_a_hung_gpu_into_a_busy_one(monkeypatch):
    monkeypatch.setattr(schedule, "FRESH_SECONDS", 0)
    node = Node()

    def before_answer(index, indexes):
        if 0 not in indexes or len(indexes) == 1:
            return ":"
        node.busy.add(index)
        return HANG

    node.before_answer = before_answer
    assert 0 in node.failures(timeout=4)


def test_the_only_gpu_is_waited_for_once():
    node = Node(1)
    node.before_answer = lambda _index, _indexes: HANG
    assert node.failures(timeout=1) and node.started == [("first", [0])]


def test_gpus_that_are_all_slow_pass():
    node = Node()
    node.before_answer = lambda index, indexes: ":" if len(indexes) == 1 else "sleep 3" if index == 5 else "sleep 1.5"
    assert not node.failures(timeout=5) and len(node.started) == 6


def test_a_gpu_that_a_job_takes_meanwhile_gets_no_context(monkeypatch):
    monkeypatch.setattr(schedule, "FRESH_SECONDS", 0)
    node = Node()
    node.before_view = lambda _indexes: node.busy.update(range(8)) or ":"
    assert not node.failures()
    proved = {device.gpu.index for device, _route, found in node.verdicts if found.status == "proved"}
    assert proved and proved < set(node.started[0][1])


def test_gpus_that_work_only_alone_fail():
    node = Node()
    node.before_view = lambda indexes: "echo too many hooks >&2; exit 1" if len(indexes) > 1 else ":"
    failures = node.failures()
    assert list(failures) == list(range(8)) and "each device works alone" in failures[0] and "hooks" in failures[0]


@pytest.mark.parametrize("taken", [False, True], ids=["passes alone", "busy at the retry"])
def test_a_retry_does_not_erase_an_error_of_cuda(monkeypatch, taken):
    monkeypatch.setattr(schedule, "FRESH_SECONDS", 0)
    node = Node()
    error = json.dumps({"uuid": "GPU-3", "error": "cuCtxCreate failed with CUDA error 214"})

    def before_answer(index, indexes):
        if index != 3 or len(indexes) == 1:
            return ":"
        node.busy.update([3] if taken else [])
        return f"echo {shlex.quote(error)}; exit"

    node.before_answer = before_answer
    failures = node.failures()
    assert list(failures) == [3] and "error 214" in failures[3]
