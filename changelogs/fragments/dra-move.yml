---
minor_changes:
  - >-
    upgrade - with ``nvidia_kubernetes_plugin`` set to ``dra``, moves a live cluster from the device plugin to NVIDIA's DRA driver node by
    node, and with ``nvidia`` moves it back. It verifies each node, rolls a failed one back, and names the workloads that would no longer be scheduled.
