"""The vGPU types of each model. Names follow NVIDIA's scheme; the ids need not be NVIDIA's."""

import collections

from . import mig_profiles

MDEV, VENDOR = "mdev", "vendor-vfio"
# `profile` names the GPU instance that a MIG-backed type needs, and `per_instance` says how many fit into one.
Type = collections.namedtuple("Type", "id name memory_mib count profile per_instance")
Model = collections.namedtuple("Model", "interface functions can_mix types")


def _sliced(first_id, prefix, whole, names, most=32):
    """Time-sliced types, from names such as 4C."""
    return [
        Type(number, f"{prefix}-{name}", int(name[:-1]) * 1024, min(whole // int(name[:-1]), most), None, 0)
        for number, name in enumerate(names.split(), first_id)
    ]


def _backed(first_id, prefix, device, names):
    """MIG-backed types, from a dict of names such as 1-5C to profiles."""
    counts = {profile.name: profile.count for profile in mig_profiles.BY_DEVICE[device]}
    found = []
    for number, (name, profile) in enumerate(names.items(), first_id):
        size = int(name.partition("-")[2].rstrip("CQME"))
        each = -(-mig_profiles.memory_mib(profile) // 1024) // size
        found.append(Type(number, f"{prefix}-{name}", size * 1024, counts[profile] * each, profile, each))
    return found


def _seven_slices(first_id, prefix, device, whole, sliced):
    """The C series of a GPU that has one MIG-backed type for each profile."""
    names = {}
    for profile in mig_profiles.BY_DEVICE[device]:
        size = profile.name.partition(".")[2].partition("gb")[0]
        names[f"{profile.name[0]}-{size}C{'ME' if '+me' in profile.name else ''}"] = profile.name
    return (*_sliced(first_id, prefix, whole, sliced), *_backed(first_id + len(sliced.split()), prefix, device, names))


BLACKWELL = "NVIDIA RTX Pro 6000 Blackwell DC"
BLACKWELL_BACKED = {
    **dict.fromkeys(("1-8Q", "1-12Q", "1-24Q"), "1g.24gb+gfx"),
    **dict.fromkeys(("2-24Q", "2-48Q"), "2g.48gb+gfx"),
    "4-96Q": "4g.96gb+gfx",
    **dict.fromkeys(("1-12C", "1-24C"), "1g.24gb"),
    "2-48C": "2g.48gb",
    "4-96C": "4g.96gb",
}
BLACKWELL_TYPES = (
    *_sliced(1520, BLACKWELL, 96, "8Q 12Q 24Q 48Q 96Q"),
    *_backed(1550, BLACKWELL, "2bb5", BLACKWELL_BACKED),
)
# The SXM boards have an X in their names, as in the GPU Operator's default file.
BY_DEVICE = {
    "1eb8": Model(MDEV, 0, False, _sliced(230, "GRID T4", 16, "1Q 2Q 4Q 8Q 16Q 4C 8C 16C 1B 2B")),
    "20b0": Model(MDEV, 16, False, _seven_slices(468, "GRID A100X", "20b0", 40, "4C 5C 8C 10C 20C 40C")),
    "20f1": Model(MDEV, 16, False, _seven_slices(490, "GRID A100", "20f1", 40, "4C 5C 8C 10C 20C 40C")),
    "20b2": Model(MDEV, 20, False, _seven_slices(670, "GRID A100DX", "20b2", 80, "4C 8C 10C 16C 20C 40C 80C")),
    "20b5": Model(MDEV, 20, False, _seven_slices(691, "GRID A100D", "20b5", 80, "4C 8C 10C 16C 20C 40C 80C")),
    "2330": Model(VENDOR, 32, True, _seven_slices(1130, "NVIDIA H100XM", "2330", 80, "4C 8C 10C 20C 40C 80C")),
    "26b9": Model(VENDOR, 32, True, _sliced(1145, "NVIDIA L40S", 48, "1B 2B 1Q 2Q 3Q 4Q 6Q 8Q 12Q 16Q 24Q 48Q")),
    "2bb5": Model(VENDOR, 48, True, BLACKWELL_TYPES),
}


def advertised_functions(gpu):
    """What the silicon claims. A T4 claims 16, and the driver enables none."""
    return of(gpu).functions or 16 * (gpu["pci_device_id"] == "1eb8")


def most_when_mixed(kind):
    """The largest power of two within the usual limit."""
    return 1 << (kind.count.bit_length() - 1)


def of(gpu):
    """A GPU's model, with what the hardware says of its interface and virtual functions."""
    model = BY_DEVICE.get(gpu["pci_device_id"], Model(None, 0, False, ()))
    interface, functions = gpu.get("vgpu_interface", model.interface), gpu.get("sriov_totalvfs", model.functions)
    return model._replace(interface=interface, functions=functions)
