"""A card is how one GPU is partitioned: its MIG mode and instances, virtual functions and vGPUs, as plain data."""

import re

from . import mig_profiles
from .capabilities import cap_minor


def is_ampere(gpu):
    return gpu["compute_capability"].startswith("8.")


def new(gpu, stored_mode):
    """A card after a boot. Until MIG is first written to, it has the mode and MIG devices that the hardware lists."""
    untouched = stored_mode is None
    return {
        "mig_mode": gpu["mig_mode"] == "enabled" if untouched else stored_mode,
        "instances": _listed_instances(gpu) if untouched else [],
        "functions": 0,
        "mixed": False,
        "vgpus": [],
    }


def _listed_instances(gpu):
    instances = {}
    for mig in gpu["mig_devices"]:
        name = re.sub(r"^\d+c\.", "", mig["profile"])
        if mig["gi"] not in instances:
            instances[mig["gi"]] = {"id": mig["gi"], "profile": name, **_listed_place(gpu, name, mig), "computes": []}
        computes = instances[mig["gi"]]["computes"]
        slices = mig_profiles.slices(mig["profile"])
        fitting = (each for each in mig_profiles.computes(gpu, name).values() if each.slices == slices)
        kind = max(fitting, key=lambda each: (each.count, each.multiprocessors))
        compute = {"id": mig["ci"], "uuid": mig["uuid"], "slices": slices, "profile_id": kind.id}
        start = sum(each["slices"] for each in computes)
        computes.append({**compute, "start": start, "processes": mig.get("processes", [])})
    return list(instances.values())


def _listed_place(gpu, name, mig):
    profile = mig_profiles.of(gpu).get(name)
    if not profile:
        raise ValueError(f"{gpu['name']} has no MIG profile {name}")
    starts = [start for start in profile.starts if mig_profiles.instance_id(gpu, profile, start) == mig["gi"]]
    return {"start": (starts or profile.starts)[0], "size": profile.size}


def device_profile(instance, slices):
    whole = slices == mig_profiles.slices(instance["profile"])
    return instance["profile"] if whole else f"{slices}c.{instance['profile']}"


def mig_devices(gpu, card):
    """The MIG devices, as a description lists them."""
    return [
        {
            "uuid": compute["uuid"],
            "profile": device_profile(instance, compute["slices"]),
            "gi": instance["id"],
            "ci": compute["id"],
            "ci_start": compute["start"],
            "ci_profile_id": compute["profile_id"],
            "gi_cap_minor": cap_minor(gpu["minor"], instance["id"]),
            "ci_cap_minor": cap_minor(gpu["minor"], instance["id"], compute["id"]),
            "processes": compute.get("processes", []),
        }
        for instance in card["instances"]
        for compute in instance["computes"]
    ]


def free_starts(card, profile):
    """Where one more instance of a profile fits."""
    taken = {each["start"] + offset for each in card["instances"] for offset in range(each["size"])}
    return [start for start in profile.starts if taken.isdisjoint(range(start, start + profile.size))]


def remaining(card, profile):
    made = sum(instance["profile"] == profile.name for instance in card["instances"])
    return min(profile.count - made, len(free_starts(card, profile)))
