"""What the probe's report means."""

import json

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._node.verify.verdict import judge, read_survey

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
    ],
)
def test_status(report, isolated, status):
    assert judge("GPU-a", 2, report, isolated=isolated).status == status


def test_noise_and_a_line_that_is_still_being_written_are_passed_over():
    view, answer = {"nodes": ["nvidia2"], "visible": ["GPU-a", "GPU-b"]}, {"uuid": "GPU-a", "context": True}
    output = f'noise\n"text"\n{json.dumps(view)}\n\n{json.dumps(answer)}\n{{"uuid": "GPU-b", "con'
    assert read_survey(output) == (view, {"GPU-a": answer})
