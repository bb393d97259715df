"""Name the label by which a node's GPUs go to the device plugin or to the DRA driver, and never to both."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from ..._core.names import OWNER
from ..._core.plan import Plan
from ..client import objects
from ..client.kubectl import Kubectl, Object
from ..client.objects import labels_of, name_of
from . import labels_and_taints

# A node that lacks this label is the device plugin's. It is not in the node's record, so a move can change it alone.
LABEL = f"{OWNER}/allocator"
DEVICE_PLUGIN, DRA = "device-plugin", "dra"
# In the middle of a move, the one has left the node and the other has yet to come.
NEITHER = "none"
# This is the requirement in a device plugin's node affinity that keeps it off the other nodes.
KEEP_OFF = {"key": LABEL, "operator": "DoesNotExist"}


def of(node: Object) -> str:
    return labels_of(node).get(LABEL, DEVICE_PLUGIN)


def labels_under(labels: Mapping[str, str], allocator: str) -> dict[str, str]:
    """Return a node's labels as they are once it is this allocator's."""
    others = {key: value for key, value in labels.items() if key != LABEL}
    return others if allocator == DEVICE_PLUGIN else {**others, LABEL: allocator}


def patch(node: Object, allocator: str) -> Object:
    """Return the patch that gives a node the label of this allocator. It is empty if the node has that."""
    value = None if allocator == DEVICE_PLUGIN else allocator
    return {} if of(node) == allocator else {"metadata": {"labels": {LABEL: value}}}


def plan(kubectl: Kubectl, node: Object, allocator: str) -> Plan:
    """Plan to give a node the label of this allocator."""
    result, name = Plan(), name_of(node)
    if change := patch(node, allocator):
        send = partial(objects.patch_node, kubectl, name, change)
        send("--dry-run=server")
        what = f"remove {LABEL} from" if allocator == DEVICE_PLUGIN else f"set {LABEL}={allocator} on"
        result.add(f"{what} the node {name}", send, labels_and_taints.diff(node, change))
    return result
