"""A lab node with a kernel of its own, in QEMU. See docs/contributing/lab-vm.md."""

from .node import VirtualMachine

__all__ = ["VirtualMachine"]
