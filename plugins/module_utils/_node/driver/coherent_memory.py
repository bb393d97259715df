"""Have the driver, and not the kernel, manage the GPU memory of a Grace node in a Kubernetes cluster.

Otherwise that memory is a NUMA node: kubelet counts it as the node's own, and any pod can fill it.
NVIDIA calls the mode Coherent Driver-based Memory Management (CDMM).
"""

from __future__ import annotations

import glob
from collections.abc import Sequence

from ..._core.plan import Plan
from ..gpu import extra_modules, pci
from ..kernel import module_params
from ..partitions import record
from ..runtimes import kubelet

OPTION = "options nvidia NVreg_CoherentGPUMemoryMode=driver\n"
PARAMETERS = ("NVreg_CoherentGPUMemoryMode", "NVreg_EnableUserNUMAManagement")
# The ids that the driver reserves for GPUs that are joined to a Grace CPU: GH200, GB200 and GB300.
GRACE_IDS = (range(0x2340, 0x2380), range(0x2940, 0x2980), (0x31A1,), range(0x31C0, 0x3200))
# Earlier branches lack the mode, and later ones have it by default.
BRANCHES = range(580, 615)
MIG_INSTANCES = "/proc/driver/nvidia/capabilities/gpu*/mig/gi*"


def plan(gpus: Sequence[pci.Device], branch: int | None, parameters: module_params.Wanted, wants_mig: bool) -> Plan:
    """Return the steps that set the mode or give it up. A branch of None is one that has yet to be chosen."""
    if not any(gpu.device_id in ids for gpu in gpus for ids in GRACE_IDS):
        return Plan()
    if module_params.is_chosen(PARAMETERS, parameters):
        return module_params.plan_defaults("")
    if branch is not None and branch not in BRANCHES:
        return Plan()
    # NVIDIA supports neither MIG nor GPUDirect Storage in this mode on branch 580.
    if wants_mig or _has_mig() or extra_modules.is_available("nvidia_fs"):
        return module_params.plan_defaults("")
    return module_params.plan_defaults(OPTION) if kubelet.is_present(kubelet.on_host()) else Plan()


def _has_mig() -> bool:
    return any(layout.mig for layout in record.load().values()) or bool(glob.glob(MIG_INSTANCES))
