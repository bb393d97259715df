"""Changes to MIG modes and instances."""

import json

from . import cards, clients, mig_profiles, state
from .results import IN_USE, INSUFFICIENT_RESOURCES, INVALID_ARGUMENT, NOT_SUPPORTED, UNKNOWN, require


def pending_mode(kernel, gpu):
    current = kernel.card(gpu)["mig_mode"]
    return kernel.inforom.get(gpu["pci_address"], current) if cards.is_ampere(gpu) else current


def _store(kernel, gpu, mode):
    """Only Ampere keeps its mode over a boot."""
    kernel.inforom[gpu["pci_address"]] = mode and cards.is_ampere(gpu)
    state.replace(state.INFOROM, json.dumps(kernel.inforom))


def _mark_written(kernel, gpu):
    _store(kernel, gpu, pending_mode(kernel, gpu))


def set_mode(kernel, gpu, number):
    """Returns the activation status, which says why a mode stays pending."""
    card, mode = kernel.card(gpu), bool(number)
    if mode == card["mig_mode"]:
        if mode != pending_mode(kernel, gpu):
            _store(kernel, gpu, mode)
        return 0
    require(not (card["instances"] or card["functions"] or card["vgpus"]), IN_USE)
    require(cards.is_ampere(gpu) or not clients.is_busy(gpu), IN_USE)
    _store(kernel, gpu, mode)
    if cards.is_ampere(gpu) and kernel.settings["gpu_reset_unsupported"]:
        return NOT_SUPPORTED
    if cards.is_ampere(gpu) and clients.attached(kernel, gpu):
        return IN_USE
    card.update(mig_mode=mode, mixed=False)
    return 0


def reset(kernel, gpu):
    """Neither persistenced nor the fabric manager is in its way."""
    card = kernel.card(gpu)
    require(not kernel.settings["gpu_reset_unsupported"], NOT_SUPPORTED)
    require(not (card["functions"] or card["vgpus"] or clients.use(gpu)), IN_USE)
    card.update(mig_mode=pending_mode(kernel, gpu), instances=[], mixed=False)


def create_instance(kernel, gpu, profile_id, start=None, size=None):
    card = kernel.card(gpu)
    require(card["mig_mode"], NOT_SUPPORTED)
    profile = next((each for each in mig_profiles.of(gpu).values() if each.id == profile_id), None)
    require(profile and (start is None or (start in profile.starts and size == profile.size)), INVALID_ARGUMENT)
    require(not gpu["processes"], IN_USE)
    require(not kernel.strikes("mig_create_fails"), UNKNOWN)
    free = [each for each in cards.free_starts(card, profile) if start in (None, each)]
    require(free and cards.remaining(card, profile), INSUFFICIENT_RESOURCES)
    # Left to itself the driver fills the upper half first, so the order of creation matters.
    start = min(free, key=lambda each: (each < 4, each != 6, each))
    number = mig_profiles.instance_id(gpu, profile, start)
    card["instances"].append(
        {"id": number, "profile": profile.name, "start": start, "size": profile.size, "computes": []}
    )
    card["instances"].sort(key=lambda each: each["id"])
    _mark_written(kernel, gpu)
    return number


def _find(entries, number):
    found = next((each for each in entries if each["id"] == number), None)
    require(found, INVALID_ARGUMENT)
    return found


def _is_under_vgpu(card, instance):
    return any(vgpu["instance"] == instance["id"] for vgpu in card["vgpus"])


def destroy_instance(kernel, gpu, number):
    card = kernel.card(gpu)
    instance = _find(card["instances"], number)
    require(not (gpu["processes"] or instance["computes"] or _is_under_vgpu(card, instance)), IN_USE)
    card["instances"].remove(instance)
    _mark_written(kernel, gpu)


def create_compute(kernel, gpu, instance_id, profile_id):
    instance = _find(kernel.card(gpu)["instances"], instance_id)
    computes, total = instance["computes"], mig_profiles.slices(instance["profile"])
    kinds = mig_profiles.computes(gpu, instance["profile"])
    slices = kinds[profile_id].slices
    needed = sum(kinds[each].multiprocessors for each in (profile_id, *(each["profile_id"] for each in computes)))
    require(needed <= mig_profiles.of(gpu)[instance["profile"]].multiprocessors, INSUFFICIENT_RESOURCES)
    taken = {each["start"] + offset for each in computes for offset in range(each["slices"])}
    free = [start for start in range(total - slices + 1) if taken.isdisjoint(range(start, start + slices))]
    require(free, INSUFFICIENT_RESOURCES)
    number = min(set(range(total)) - {each["id"] for each in computes})
    uuid = _uuid(kernel, gpu, profile_id, instance_id, number, cards.device_profile(instance, slices))
    computes.append({"id": number, "uuid": uuid, "slices": slices, "start": free[0], "profile_id": profile_id})
    computes.sort(key=lambda each: each["id"])
    _mark_written(kernel, gpu)
    return number


def _uuid(kernel, gpu, profile_id, *identity):
    """The same for the same GPU, placement and profiles."""
    import uuid  # slow to import, and needed only here

    listed = next(each for each in kernel.hardware["gpus"] if each["uuid"] == gpu["uuid"])["mig_devices"]
    known = {(mig["gi"], mig["ci"], mig["profile"]): mig["uuid"] for mig in listed}
    return known.get(identity) or f"MIG-{uuid.uuid5(uuid.NAMESPACE_OID, repr((gpu['uuid'], profile_id, identity)))}"


def destroy_compute(kernel, gpu, instance_id, number):
    instance = _find(kernel.card(gpu)["instances"], instance_id)
    compute = _find(instance["computes"], number)
    device = next(mig for mig in gpu["mig_devices"] if mig["uuid"] == compute["uuid"])
    require(not (gpu["processes"] or device["processes"]), IN_USE)
    instance["computes"].remove(compute)
    _mark_written(kernel, gpu)
