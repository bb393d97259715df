---
minor_changes:
  - >-
    nvidia_kubernetes - ``nvidia_kubernetes_plugin=dra`` writes or installs the values for NVIDIA's DRA driver 0.5.0, and labels the nodes
    for it. Versions that are too old, a device plugin on the same node, and compute domains beside the host's IMEX are refused before
    any change. ``uninstall`` removes the driver with the last node.
  - >-
    nvidia_kubernetes - with ``nvidia_kubernetes_plugin`` unset, a node that a DRA driver serves stays with it, whoever installed that,
    and gets the label ``gpunode.provision/allocator=dra``. No device plugin is brought onto such a node.
