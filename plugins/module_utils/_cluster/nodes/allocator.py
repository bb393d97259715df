"""Name the label by which a node's GPUs go to the device plugin or to the DRA driver, and never to both."""

from __future__ import annotations

from ..._core.names import OWNER
from ..client.kubectl import Object
from ..client.objects import labels_of

# A node that lacks this label is the device plugin's.
LABEL = f"{OWNER}/allocator"
DEVICE_PLUGIN, DRA = "device-plugin", "dra"
# In the middle of a move, the one has left the node and the other has yet to come.
NEITHER = "none"
# This is the requirement in a device plugin's node affinity that keeps it off the other nodes.
KEEP_OFF = {"key": LABEL, "operator": "DoesNotExist"}


def of(node: Object) -> str:
    return labels_of(node).get(LABEL, DEVICE_PLUGIN)
