"""What the probe's report means."""

import json

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core.commands import Result
from ansible_collections.gpunode.provision.plugins.module_utils._node.verify.verdict import judge

GOOD = {"nodes": ["nvidia2"], "visible": ["GPU-a"], "context": True}


@pytest.mark.parametrize(
    ("report", "isolated", "status"),
    [
        (GOOD, True, "proved"),
        ({**GOOD, "context": False}, True, "busy"),
        ({**GOOD, "visible": ["GPU-a", "GPU-b"]}, True, "failed"),
        ({**GOOD, "visible": ["GPU-a", "GPU-b"]}, False, "proved"),
        ({**GOOD, "nodes": ["nvidia2", "nvidia3"]}, True, "failed"),
        ({"nodes": [], "visible": []}, True, "failed"),
        ({"nodes": ["nvidia2"], "error": "NVML did not load"}, True, "failed"),
        ("not a report", True, "failed"),
    ],
)
def test_status(report, isolated, status):
    assert judge("GPU-a", 2, Result(0, "noise\n" + json.dumps(report), ""), isolated=isolated).status == status


def test_a_runtime_that_exits_0_and_starts_nothing_proves_nothing():
    assert judge("GPU-a", 2, Result(0, "", ""), isolated=True).status == "failed"
