"""nvidia-smi, as far as listing the GPUs."""

import ctypes

from .state import Refused


def main(arguments):
    if arguments not in ([], ["-L"], ["--list-gpus"]):
        raise Refused("the stand-in knows only -L")
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        print("NVIDIA-SMI couldn't find libnvidia-ml.so library in your system.")
        return 12
    nvml.nvmlErrorString.restype = ctypes.c_char_p
    status = nvml.nvmlInit_v2()
    if status:
        print(f"Failed to initialize NVML: {nvml.nvmlErrorString(status).decode()}")
        return status

    def text(function, handle):
        buffer = ctypes.create_string_buffer(96)
        function(handle, buffer, len(buffer))
        return buffer.value.decode()

    count, gpu, mig = ctypes.c_uint(), ctypes.c_void_p(), ctypes.c_void_p()
    nvml.nvmlDeviceGetCount_v2(ctypes.byref(count))
    if not count.value:
        print("No devices found.")
        return 6
    for index in range(count.value):
        error = nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(gpu))
        if error:
            print(f"Unable to determine the device handle for GPU{index}: {nvml.nvmlErrorString(error).decode()}")
            status = error
            continue
        print(f"GPU {index}: {text(nvml.nvmlDeviceGetName, gpu)} (UUID: {text(nvml.nvmlDeviceGetUUID, gpu)})")
        for slot in range(7):
            if not nvml.nvmlDeviceGetMigDeviceHandleByIndex(gpu, slot, ctypes.byref(mig)):
                profile = text(nvml.nvmlDeviceGetName, mig).split()[-1]
                print(f"  MIG {profile:<11} Device {slot:2}: (UUID: {text(nvml.nvmlDeviceGetUUID, mig)})")
    return status
