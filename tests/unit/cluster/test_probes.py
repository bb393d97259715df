"""What a test pod's state says."""

import json

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.nodes import resources
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.verify import probes
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.verify.probes import Probe
from harness.simulation import bundle

GOOD = {"nodes": ["nvidia1"], "visible": ["GPU-a"], "context": True, "memory_mib": 15360}


def ended(message):
    state = {"terminated": {"reason": "Error", "message": message}}
    return {"status": {"phase": "Failed", "containerStatuses": [{"name": "probe", "state": state}]}}


@pytest.mark.parametrize(
    ("report", "memory", "status", "reason"),
    [
        ({}, None, "proved", ""),
        ({"context": False}, None, "busy", "in use"),
        ({"nodes": [], "error": "NVML did not load"}, None, "failed", "got none"),
        ({"nodes": ["nvidia0", "nvidia1"]}, None, "failed", "/dev/nvidia0, /dev/nvidia1"),
        ({"visible": ["MIG-a", "MIG-b"]}, None, "failed", "MIG-a, MIG-b"),
        ({"visible": []}, None, "failed", "NVML sees no GPU"),
        ({"error": "cuInit failed"}, 1024, "failed", "cuInit"),
        ({}, 1024, "failed", "sees 15360"),
        ({"memory_mib": 1024}, 1024, "proved", ""),
    ],
)
def test_a_report_becomes_a_verdict(report, memory, status, reason):
    found = probes.outcome(Probe("n", "nvidia.com/gpu", None, True, memory), ended(json.dumps({**GOOD, **report})))
    assert found.status == status
    assert reason in (found.reason or "")


@pytest.mark.parametrize(
    ("pod", "status"),
    [
        (ended("unresolvable CDI devices"), "failed"),
        ({"status": {"phase": "Failed", "reason": "Evicted"}}, "failed"),
        ({"status": {"phase": "Failed", "reason": "UnexpectedAdmissionError"}}, None),
        (
            {"status": {"conditions": [{"type": "PodScheduled", "status": "False", "message": "1 Too many pods"}]}},
            "unproved",
        ),
        ({"status": {"phase": "Pending"}}, None),
    ],
)
def test_a_pod_without_a_report_never_passes(pod, status):
    found = probes.outcome(Probe("n", "nvidia.com/gpu", None, True), pod)
    assert (found and found.status) == status


def test_the_probe_fits_into_one_variable():
    assert len(probes.payload(bundle())) < 128 * 1024 - len("PROBE=")


def test_resources_are_counted_as_kubernetes_does():
    offered = {"cpu": "250m", "nvidia.com/gpu": "0", "nvidia.com/gpu.shared": "1k", "nvidia.com/gpumem": "4Mi"}
    assert resources.of_node({"status": {"allocatable": offered}}) == {"nvidia.com/gpu.shared": 1000}
    asking = [{"resources": {"limits": {"nvidia.com/gpu": str(count)}}} for count in (1, 1, 3)]
    assert resources.held({"spec": {"containers": asking[:2]}}) == 2
    assert resources.held({"spec": {"containers": asking[:2], "initContainers": asking[2:]}}) == 3
