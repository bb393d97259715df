import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.dra import provision
from ansible_collections.gpunode.provision.plugins.modules import _gpu_cluster as gpu_cluster

WRAPPER = "/usr/local/bin/nvidia-container-runtime.cdi"


def _gpu(name="Tesla T4", profiles=None, capability="7.5"):
    return {
        "name": name,
        "pci_address": "0000:07:00.0",
        "memory_mib": 15360,
        "compute_capability": capability,
        "mode": "compute",
        "mig_mode": "unsupported" if profiles is None else "enabled",
        "mig_devices": [{"profile": profile, "memory_mib": 4864} for profile in profiles or []],
    }


def _info(name="gpu1", version="2.1.4", gpus=None, runtime=None, **others):
    return {
        "names": [name],
        "boot_id": f"boot-{name}",
        "kubelet": True,
        "machine": "PowerEdge R750 (rev. 2)",
        "driver_version": "580.178.04",
        "cuda_version": "13.0",
        "error": None,
        "gpus": gpus or [_gpu()],
        "runtime": {
            "name": "containerd",
            "version": version,
            "native_cdi": not version.startswith("1.6"),
            "spec_dirs": ["/etc/cdi", "/var/run/cdi"],
            "handlers": {"runc": "", "nvidia": "/usr/bin/nvidia-container-runtime", "nvidia-cdi": WRAPPER},
            "default_handler": "runc",
            "container_annotations": [],
            "pod_annotations": [],
            **(runtime or {}),
        },
        "accepts_mounts": False,
        "accepts_variable": True,
        "missing_names": [],
        "driver_root": "/",
        "dev_root": "/",
        "hook_path": "/usr/bin/nvidia-ctk",
        **others,
    }


@pytest.fixture
def gpu():
    return _gpu


@pytest.fixture
def info():
    """Makes what kubernetes_node_info says of a provisioned node."""
    return _info


@pytest.fixture
def render():
    """A run of gpu_cluster that contacts no cluster."""

    def run(*infos, check=False, labels=None, taints=None, **params):
        defaults = {name: spec.get("default") for name, spec in gpu_cluster.ARGUMENTS.items()}
        nodes = [
            {"host": each["names"][0], "info": each, "labels": labels, "taints": taints, "planned": {"strict": True}}
            for each in infos or [_info()]
        ]
        return provision.run({**defaults, "apply": False, "nodes": nodes, **params}, check)

    return run
