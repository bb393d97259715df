"""Made-up diagnoses of a fleet, in the form that `gpu-node doctor --json` prints."""

import json
import random
import uuid

from ansible_collections.gpunode.provision.plugins.module_utils._core import finding
from ansible_collections.gpunode.provision.plugins.module_utils._core.finding import Finding, site
from lab.hardware import GPU_BUSES, MODELS

FAULTS = [
    Finding(
        "upgraded-not-reloaded",
        "libraries",
        "The driver's files were replaced under the loaded module, 580.142, so no program gets a GPU.",
        ["The loaded module is 580.142", "The module on disk is 580.178.04"],
        "Drain the node first: it needs a reboot.",
        site(gpu_allow_reboot=True),
    ),
    Finding(
        "cdi-stale",
        "cdi",
        "A CDI spec was made for files that have since been replaced.",
        [],
        "",
        site(),
        follows=["libraries"],
    ),
]
XID = Finding(
    "gpu-xid", "pci", "GPU 0000:47:00 had an NVLink error (Xid 74).", [], "Reset the GPU.", severity="warning"
)


def diagnosis(model="h100", count=8, driver="580.178.04", kernel="6.8.0-90-generic", mig=(), findings=(), name=None):
    gpus = [
        {
            "pci_address": f"0000:{bus}:00.0",
            "pci_device_id": MODELS[model][1],
            "name": name or MODELS[model][0],
            "uuid": f"GPU-{uuid.uuid4()}",
            "memory_mib": MODELS[model][2],
            "driver": "nvidia",
            "mig": {"devices": [{"profile": profile, "uuid": f"MIG-{uuid.uuid4()}"} for profile in mig]},
        }
        for bus in GPU_BUSES[:count]
    ]
    return {
        **finding.verdict([each.plain() for each in findings], ["bus"], []),
        "system": {"hostname": "node", "os": "Ubuntu 24.04.3 LTS", "kernel": kernel},
        "gpu": {
            "devices": gpus,
            "driver": {"version": driver, "flavour": "open", "cuda_version": "13.0"},
            "toolkit": {"version": "1.20.0"},
            "runtimes": {"containerd": {"name": "containerd", "version": "2.1.4", "running": True}},
        },
    }


def fleet(size):
    """Entries of a report. The first three nodes are broken, unreachable and healthy."""
    generator = random.Random(0)
    for number in range(size):
        host, kind = f"gpu-{number + 1}", number if number < 3 else generator.randrange(2, 400)
        if kind == 1:
            yield {"host": host, "unreachable": "Failed to connect to the host via ssh: No route to host"}
            continue
        model = "h100" if number < 3 else generator.choice(["h100", "h100", "a100", "l40s"])
        told = diagnosis(
            model,
            4 if model == "l40s" else 8,
            "580.142" if kind == 0 or kind > 360 else "580.178.04",
            "6.8.0-79-generic" if kind % 9 == 4 else "6.8.0-90-generic",
            ["3g.20gb"] * 2 if model == "a100" else [],
            FAULTS if kind in (0, 399) else [XID] if kind in (7, 8) else [],
        )
        yield {"host": host, "diagnosis": told}


def write(folder, size):
    """One file for each node that answered."""
    folder.mkdir(parents=True, exist_ok=True)
    for entry in fleet(size):
        if "diagnosis" in entry:
            (folder / f"{entry['host']}.json").write_text(json.dumps(entry["diagnosis"]))
