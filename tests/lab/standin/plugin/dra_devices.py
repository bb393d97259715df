"""GPUs and MIG devices as NVIDIA's DRA driver names and describes them in a ResourceSlice."""

import ctypes
import re

from toolkit.nvml import Nvml

ARCHITECTURES = dict(
    enumerate(("Kepler", "Maxwell", "Pascal", "Volta", "Turing", "Ampere", "Ada Lovelace", "Hopper", "Blackwell"), 2)
)
BRANDS = {1: "Quadro", 2: "Tesla", 5: "GeForce", 14: "Nvidia"}
ENGINES = ("copyEngines", "decoders", "encoders", "jpegEngines", "ofaEngines")


class InstanceInfo(ctypes.Structure):
    _fields_ = (("gpu", ctypes.c_void_p), *((name, ctypes.c_uint) for name in ("id", "profile", "start", "size")))


class Attributes(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_uint) for name in ("multiprocessors", *ENGINES, "gi_slices", "ci_slices")),
        ("memory_mib", ctypes.c_ulonglong),
    )


class Inventory(Nvml):
    def devices(self):
        """A GPU in MIG mode gives only its MIG devices, so it may give none."""
        found = []
        for gpu in self.gpus():
            handle = self._get(ctypes.c_void_p, "DeviceGetHandleByIndex_v2", gpu.index)
            common = self._common(gpu, handle)
            if gpu.mig_enabled:
                found += [self._mig(gpu, handle, mig, common) for mig in gpu.migs]
            else:
                attributes = {**common, **_strings(type="gpu", uuid=gpu.uuid)}
                found.append(_device(f"gpu-{gpu.minor}", attributes, {"memory": f"{gpu.memory_mib}Mi"}))
        return found

    def shut_down(self):
        """End every session that this process has with the library."""
        while self._library.nvmlShutdown() == 0:
            pass

    def _get(self, kind, function, *arguments):
        result = kind()
        self._call(f"nvml{function} failed", function, *arguments, ctypes.byref(result))
        return result

    def _common(self, gpu, handle):
        major = ctypes.c_int()
        minor = self._number("DeviceGetCudaComputeCapability", handle, ctypes.byref(major))
        cuda = self._number("SystemGetCudaDriverVersion_v2")
        return {
            **_strings(
                productName=gpu.name,
                brand=BRANDS.get(self._number("DeviceGetBrand", handle), "Unknown"),
                architecture=ARCHITECTURES.get(self._number("DeviceGetArchitecture", handle), "Unknown"),
            ),
            "cudaComputeCapability": _version(major.value, minor),
            "driverVersion": _version(*self.driver_version().split(".")),
            "cudaDriverVersion": _version(cuda // 1000, cuda % 1000 // 10),
            "resource.kubernetes.io/pciBusID": {"string": gpu.address[-12:]},
        }

    def _mig(self, gpu, handle, mig, common):
        instance = self._get(ctypes.c_void_p, "DeviceGetGpuInstanceById", handle, mig.gi)
        info = self._get(InstanceInfo, "GpuInstanceGetInfo", instance)
        device = self._get(ctypes.c_void_p, "DeviceGetMigDeviceHandleByIndex", handle, mig.index)
        sizes = self._get(Attributes, "DeviceGetAttributes_v2", device)
        profile = re.sub(r"[^a-z0-9]", "-", mig.profile.replace(".", ""))
        return _device(
            f"gpu-{gpu.minor}-mig-{profile}-{info.profile}-{info.start}",
            {**common, **_strings(type="mig", uuid=mig.uuid, parentUUID=gpu.uuid, profile=mig.profile)},
            {
                "memory": f"{sizes.memory_mib}Mi",
                **{name: getattr(sizes, name) for name in ("multiprocessors", *ENGINES)},
                **{f"memorySlice{number}": 1 for number in range(info.start, info.start + info.size)},
            },
        )


def _device(name, attributes, capacity):
    return {
        "name": name,
        "attributes": attributes,
        "capacity": {key: {"value": str(value)} for key, value in capacity.items()},
    }


def _strings(**values):
    return {name: {"string": value} for name, value in values.items()}


def _version(*parts):
    """A semantic version has three numbers and no leading zeros, so 580.178.04 becomes 580.178.4."""
    return {"version": ".".join(str(int(part)) for part in (*parts, 0)[:3])}
