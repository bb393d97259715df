"""Render patches that let KubeVirt, or OpenShift Virtualization, use the devices and leave mdevs alone."""

from __future__ import annotations

import json
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..._core.names import ANY_MDEV_TYPE, KUBEVIRT_MDEV_GATE
from ..._core.yaml_writer import to_yaml
from ..client.kubectl import Object
from ..client.objects import dig, name_of
from .folder import headed
from .offers import MDEV, VENDOR_VFIO, WHOLE, Offer

FILES = ("kubevirt.patch.yaml", "kubevirt-gate.patch.yaml", "hyperconverged.patch.yaml")
MDEV_KEY, EXTERNAL = "mdevNameSelector", "externalResourceProvider"
KUBEVIRT = "kubevirts.kubevirt.io"
# Its version v1 has moved these fields, and v1beta1 is served beside it.
HYPERCONVERGED = "hyperconvergeds.v1beta1.hco.kubevirt.io"
DELETES = f"KubeVirt deletes mdevs that it did not make, unless it has the feature gate {KUBEVIRT_MDEV_GATE}."
NO_VALIDATION = (
    "The GPU Operator's validator counts only mdevs, so with vendor VFIO it never passes and logs "
    "`No vGPU devices found`."
)
NEEDS_VERSION = "KubeVirt offers vendor VFIO functions itself, from version 1.9 on."
APPENDS = (
    "This adds to the host devices that the cluster permits. Take out any that it has already, and apply it once. "
    "Run all these commands. One that makes a missing list is rejected, harmlessly, where the list exists."
)
INCLUDES = "Its lists include what the cluster had when it was written."


@dataclass
class Permitted:
    """This has resource names by selector, each with whether NVIDIA's plugin serves it rather than KubeVirt's own."""

    mediated: dict[str, tuple[str, bool]] = field(default_factory=dict)
    pci: dict[str, tuple[str, bool]] = field(default_factory=dict)
    existing: dict[str, str] = field(default_factory=dict)
    """These are the names that the cluster has for some of these selectors."""
    warnings: list[str] = field(default_factory=list)

    @property
    def resources(self) -> dict[str, str]:
        return {key: self.existing.get(key, name) for key, (name, _external) in {**self.mediated, **self.pci}.items()}


def permit(offers: Sequence[Offer], names: Mapping[str, str], external: bool) -> Permitted:
    found = Permitted({each.name: (each.resource(names), external) for each in offers if each.kind == MDEV})
    found.warnings += _check_names(found.mediated, external)
    for device in sorted({each.device_id for each in offers if each.kind != MDEV}):
        selector = f"10DE:{device.upper()}"
        whole, shares = (
            sorted({each for each in offers if (each.kind, each.device_id) == (kind, device)})
            for kind in (WHOLE, VENDOR_VFIO)
        )
        if shares:
            one = shares[0] if len(shares) == 1 else Offer(VENDOR_VFIO, device, f"VGPU {device.upper()}")
            found.pci[selector] = (one.resource(names), False)
            if whole or len(shares) > 1:
                mixed = [each.name for each in shares] + (["whole GPUs"] if whole else [])
                found.warnings.append(
                    f"KubeVirt knows {' and '.join(mixed)} only by their PCI id {selector}, so a machine that asks for "
                    f"{one.resource(names)} may get any of them."
                )
            continue
        # The last has a name if any host's pci.ids had one.
        found.pci[selector] = (whole[-1].resource(names), external)
        if external and not whole[-1].name and device not in names:
            found.warnings.append(
                f"No host's pci.ids names {selector}, so its resource is {whole[-1].resource(names)}. NVIDIA's plugin "
                "has its own copy: if the nodes offer another name, put that in nvidia_consumers_resource_names."
            )
    return found


def _check_names(mediated: Mapping[str, tuple[str, bool]], external: bool) -> list[str]:
    by_resource: dict[str, list[str]] = {}
    for selector, (resource, _external) in mediated.items():
        by_resource.setdefault(resource, []).append(selector)
    if external:
        return [
            f"NVIDIA's plugin names an mdev's resource after its type, so no node offers {resource}. Take it out of "
            "nvidia_consumers_resource_names, or have KubeVirt offer the devices."
            for resource, selectors in by_resource.items()
            if resource not in (Offer(MDEV, "", selector).resource({}) for selector in selectors)
        ]
    return [
        f"{' and '.join(selectors)} are all {resource}. On a node with several of them KubeVirt offers only one."
        for resource, selectors in by_resource.items()
        if len(selectors) > 1
    ]


def spared(kubevirt: Object | None) -> list[str]:
    """Return the mdev types that it leaves alone. From version 1.8 on a field does the gate's job, and outranks it."""
    configuration = dig(kubevirt, "spec", "configuration", default={})
    default = bool(kubevirt) and KUBEVIRT_MDEV_GATE not in _gates(kubevirt or {})
    if not dig(configuration, "mediatedDevicesConfiguration", "enabled", default=default):
        return [ANY_MDEV_TYPE]
    entries = dig(configuration, "permittedHostDevices", "mediatedDevices", default=[])
    return [_folded(entry, MDEV_KEY) for entry in entries if entry.get(EXTERNAL)]


def deletes(kubevirt: Object, full_name: str) -> bool:
    return {ANY_MDEV_TYPE, full_name.replace(" ", "_")}.isdisjoint(spared(kubevirt))


def kubevirt_files(permitted: Permitted, live: Object | None) -> dict[str, str]:
    """Return the patches. A merge patch replaces whole lists, so it is used only if the cluster's are known."""
    had = dig(live, "spec", "configuration", "permittedHostDevices", default={})
    lists = _lists(permitted, had, "pciVendorSelector")
    patch, name = f"kubectl patch {_target(KUBEVIRT, live, 'kubevirt', 'kubevirt')}", "kubevirt.patch.yaml"
    switch: Object = {"mediatedDevicesConfiguration": {"enabled": False}} if permitted.mediated else {}
    older = "KubeVirt before 1.8 drops the field mediatedDevicesConfiguration.enabled, and needs the gate."
    if live:
        if permitted.mediated:
            switch["developerConfiguration"] = {
                "featureGates": list(dict.fromkeys([*_gates(live), KUBEVIRT_MDEV_GATE]))
            }
        text = to_yaml({"spec": {"configuration": {"permittedHostDevices": lists, **switch}}})
        return {name: headed(text, INCLUDES, command=f"{patch} --type=merge --patch-file={name}")}
    parents = {"spec": {"configuration": {"permittedHostDevices": {}, **switch}}}
    appended = {f"/spec/configuration/permittedHostDevices/{title}": entries for title, entries in lists.items()}
    if not permitted.mediated:
        return _appending(name, patch, parents, appended, [APPENDS])
    gates = {"/spec/configuration/developerConfiguration/featureGates": [KUBEVIRT_MDEV_GATE]}
    return {
        **_appending(name, patch, parents, appended, [APPENDS, older, "kubevirt-gate.patch.yaml adds it."]),
        **_appending(
            "kubevirt-gate.patch.yaml",
            patch,
            {"spec": {"configuration": {"developerConfiguration": {}}}},
            gates,
            [DELETES, "This adds it to the gates that are there. The second command is rejected if there are any."],
        ),
    }


def hyperconverged_file(permitted: Permitted, live: Object | None) -> dict[str, str]:
    lists = _lists(permitted, dig(live, "spec", "permittedHostDevices", default={}), "pciDeviceSelector")
    gate: Object = {"featureGates": {"disableMDevConfiguration": True}} if permitted.mediated else {}
    patch = f"oc patch {_target(HYPERCONVERGED, live, 'kubevirt-hyperconverged', 'openshift-cnv')}"
    name = "hyperconverged.patch.yaml"
    if live:
        text = to_yaml({"spec": {**gate, "permittedHostDevices": lists}})
        return {name: headed(text, INCLUDES, command=f"{patch} --type=merge --patch-file={name}")}
    appended = {f"/spec/permittedHostDevices/{title}": entries for title, entries in lists.items()}
    parents: Object = {"spec": {"permittedHostDevices": {}, **{key: {} for key in gate}}}
    first = [{"op": "add", "path": "/spec/featureGates/disableMDevConfiguration", "value": True}] if gate else []
    return _appending(name, patch, parents, appended, [APPENDS], first)


def _appending(
    name: str,
    patch: str,
    parents: Object,
    lists: Mapping[str, list[Any]],
    notes: list[str],
    first: Sequence[Object] = (),
) -> dict[str, str]:
    """Return a JSON patch that appends to lists. It needs them to exist, so its head has commands that make them."""

    def inline(kind: str, data: object) -> str:
        return f"{patch} --type={kind} --patch={shlex.quote(json.dumps(data))}"

    commands = [inline("merge", parents)]
    # Kubernetes lets a test for null pass where the member is missing.
    commands += [
        inline("json", [{"op": "test", "path": path, "value": None}, {"op": "add", "path": path, "value": []}])
        for path in lists
    ]
    commands.append(f"{patch} --type=json --patch-file={name}")
    steps = [{"op": "add", "path": f"{path}/-", "value": entry} for path, entries in lists.items() for entry in entries]
    return {name: headed(to_yaml([*first, *steps]), *notes, command="\n".join(commands))}


def _gates(kubevirt: Object) -> list[str]:
    return list(dig(kubevirt, "spec", "configuration", "developerConfiguration", "featureGates", default=[]))


def _target(kind: str, live: Object | None, name: str, namespace: str) -> str:
    namespace = dig(live, "metadata", "namespace", default=namespace)
    return shlex.join([kind, name_of(live) if live else name, f"--namespace={namespace}"])


def _lists(permitted: Permitted, had: Object, pci_key: str) -> Object:
    """Return the lists of devices. An entry that the cluster has stays, because machines name its resource."""
    found: dict[str, list[Any]] = {}
    for title, key, ours in (
        ("mediatedDevices", MDEV_KEY, permitted.mediated),
        ("pciHostDevices", pci_key, permitted.pci),
    ):
        entries = list(had.get(title) or [])
        known = {_folded(entry, key): entry for entry in entries}
        for selector, (resource, external) in ours.items():
            entry = {key: selector, "resourceName": resource, EXTERNAL: external}
            existing = known.get(_folded(entry, key))
            if existing is None:
                entries.append(entry)
            else:
                permitted.existing[selector] = existing["resourceName"]
                permitted.warnings += [
                    f"The cluster permits {selector} {difference}. That is kept."
                    for difference in _differences(existing, entry)
                ]
        if ours:
            found[title] = entries
    return found


def _differences(existing: Object, ours: Object) -> Iterator[str]:
    if existing["resourceName"] != ours["resourceName"]:
        yield f"as {existing['resourceName']}, not {ours['resourceName']}"
    if existing.get(EXTERNAL) and not ours[EXTERNAL]:
        yield f"with {EXTERNAL}, so KubeVirt does not offer it"
    if ours[EXTERNAL] and not existing.get(EXTERNAL):
        yield f"without {EXTERNAL}, so KubeVirt offers it as well as NVIDIA's plugin"
    if existing.get("disabled"):
        yield "in an entry that is disabled, so no machine can have it"


def _folded(entry: Object, key: str) -> str:
    """Return the selector as KubeVirt compares it: letter case counts in a type's name, and not in a PCI id."""
    return str(entry[key].replace(" ", "_") if key == MDEV_KEY else entry[key].lower())
