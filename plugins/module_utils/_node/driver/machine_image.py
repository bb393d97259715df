"""A machine image is prepared where there is no GPU. The boot units finish it on each machine that starts from it."""

from __future__ import annotations

from ..gpu import inventory, pci

FABRICS = ("none", "nvswitch", "nvlsm")
NOT_VERIFIED = "Not verified: this is a machine image with no GPU. Run the verify playbook on nodes that boot from it."


def is_being_built(asked: bool) -> bool:
    """Return whether the node is an image. One that has GPUs, or has lost them, is set up and verified as usual."""
    return asked and not pci.gpus() and not inventory.expected()
