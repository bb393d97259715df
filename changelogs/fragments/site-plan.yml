---
minor_changes:
  - >-
    Every playbook ends with a summary of each node's GPUs, driver, toolkit, runtimes, changes, pending work and verdict. Alike
    nodes are grouped, and ``-v`` shows every detail.
  - >-
    ``site`` plans a node in one call and enters only the roles that have work, so a converged run makes two remote calls.
  - >-
    ``site`` has the tags ``driver``, ``toolkit``, ``cdi``, ``runtime``, ``partitions``, ``kubernetes`` and ``verify``.
  - >-
    Each role leaves a result variable, such as ``nvidia_driver_result``, and a change of the driver notifies the handler topic
    ``nvidia_driver_changed``.
breaking_changes:
  - >-
    If a script reads the recap to find the node that failed: Read the summary instead. A node that a stopped roll never reached now counts as
    failed too, and a failure also counts as ``rescued``, since it is held back until the summary.
