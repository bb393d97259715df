---
major_changes:
  - >-
    Safe defaults - Wherever a kubelet runs, a pod reaches only the GPUs that it was allocated, by the variable and by
    annotations. Docker on such a node keeps ``--gpus`` and its runtimes. Verification tries to cheat, and HAMi's
    Services open no port on the nodes.
  - >-
    Safe defaults - A variable that is left out keeps its earlier value, on nodes, in the cluster and on a GKE pool. A
    pool no longer stores ``gpu_allow_disruption``.
  - >-
    Safe defaults - A run fails unless the runtime that kubelet uses, and at least one runtime, is proved. A node on
    which no test pod could run is ``unproved``, which fails a run that changed the plugin. On a GKE pool with no
    plugin, a pod proves the handler.
minor_changes:
  - >-
    Safe defaults - These are refused: vGPUs that KubeVirt would delete, a ``gres.conf`` that Slurm would misread,
    NVSwitches that would stay behind their GPUs, a masked fabric manager, and a loaded driver whose module is gone from
    the disk and cannot be built again.
bugfixes:
  - >-
    Safe defaults - K3s and RKE2 with ``container-runtime-endpoint`` are known to run their pods there.
    ``docker_runtime`` takes ``spec_path``.
  - >-
    Safe defaults - The playbooks work under any default strategy.
