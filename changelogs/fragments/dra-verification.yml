---
minor_changes:
  - >-
    ``site``, ``verify`` and ``gpu_cluster_verify`` find the nodes that a DRA driver serves, whoever installed it. There the
    ResourceSlices must list the node's GPUs, a pod with a claim must see just its device, and a pod without one must see none.
  - >-
    The doctor compares a node's ResourceSlices with its GPUs, and finds a DRA driver that does not run or shares a node with a device
    plugin, a missing DeviceClass, and a runtime with CDI off. It no longer warns that a node with DRA has no device plugin.
