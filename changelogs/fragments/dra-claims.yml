---
minor_changes:
  - >-
    gpu_drain - under NVIDIA's DRA driver, whoever installed it, pauses the DaemonSet pods with claims first and the driver last,
    starts them in the reverse order, and compares the devices in the node's ResourceSlices with those from before.
  - >-
    A pod that holds a GPU by a ResourceClaim counts like one with a limit, so MIG changes, passthrough, workload switches and
    ``uninstall`` need ``gpu_allow_disruption`` for it.
bugfixes:
  - gpu_drain - no longer waits for a DaemonSet whose node affinity does not admit the node any more.
  - >-
    upgrade - a new MIG layout is no longer rolled back because a DaemonSet asks for a device that the layout does not have.
    The run names that DaemonSet in a warning.
