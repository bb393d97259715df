"""Read and change MIG devices through NVML, without the collection. Runs on a lab node or in a simulation.

`show` prints the compute profile and the multiprocessors of each MIG device. `remake NAME ID` replaces the compute
instance of each device of that name with one of that compute profile.
"""

import json
import sys

import pynvml


def devices():
    """Each MIG device with its GPU instance and its compute instance."""
    for gpu in map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount())):
        for slot in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(gpu)):
            try:
                device = pynvml.nvmlDeviceGetMigDeviceHandleByIndex(gpu, slot)
            except pynvml.NVMLError_NotFound:
                continue
            instance = pynvml.nvmlDeviceGetGpuInstanceById(gpu, pynvml.nvmlDeviceGetGpuInstanceId(device))
            number = pynvml.nvmlDeviceGetComputeInstanceId(device)
            yield device, instance, pynvml.nvmlGpuInstanceGetComputeInstanceById(instance, number)


def name(device):
    return pynvml.nvmlDeviceGetName(device).split()[-1]


def show():
    found = {
        pynvml.nvmlDeviceGetUUID(device): [
            name(device),
            pynvml.nvmlComputeInstanceGetInfo(compute).profileId,
            pynvml.nvmlDeviceGetAttributes(device).multiprocessorCount,
        ]
        for device, _instance, compute in devices()
    }
    print(json.dumps(found))


def remake(profile_name, compute_profile):
    for instance, compute in [each[1:] for each in devices() if name(each[0]) == profile_name]:
        pynvml.nvmlComputeInstanceDestroy(compute)
        pynvml.nvmlGpuInstanceCreateComputeInstance(instance, int(compute_profile))


if __name__ == "__main__":
    pynvml.nvmlInit()
    {"show": show, "remake": remake}[sys.argv[1]](*sys.argv[2:])
