---
breaking_changes:
  - >-
    If you call a module that is only a role's step: Use its role instead. ``gpu_cluster``, ``gpu_cluster_doctor``,
    ``gpu_cluster_workloads``, ``gpu_consumers``, ``gpu_consumers_info``, ``gpu_node``,
    ``gpu_openshift``, ``gpu_report``, ``gpu_uninstall``, ``gpu_upgrade`` and the module ``gpu_workload`` are private,
    and ``ansible-doc -l`` marks them so.
  - >-
    If you run ``nv-hostengine`` by hand or in a pod, and not as DCGM's unit: It now counts as work on the GPUs, since
    nothing of ours can pause it. Stop it or drain the node before partitioning, passthrough, ``upgrade`` or ``uninstall``.
  - >-
    If you match on the names of tasks: They now say preflight, verify, partition, publish and rollback, and the
    steps that roles share appear under the role ``_common``.
minor_changes:
  - >-
    Modules and roles - ``gpu_reboot_timeout`` sets how long every role waits for a reboot.
    ``nvidia_driver_reboot_timeout`` still overrides it.
  - >-
    Modules and roles - The action group ``gpunode.provision.cluster`` gives the cluster's modules their ``kubeconfig``
    and ``context`` through ``module_defaults``.
  - >-
    Modules and roles - ``gpu_driver``, ``vgpu_manager`` and ``vgpu_guest`` upload a file from the controller with
    ``remote_src: false``. Their internal options for uploads are gone.
  - >-
    Modules and roles - A module that fails returns ``refused: true`` if a check stopped it before any change.
  - >-
    Modules and roles - Ansible packs every module, on every version of ansible-core, which makes each call slower.
    ``/var/cache/gpu-node`` is removed when ``gpu-node`` is next replaced or uninstalled.
  - >-
    CDI and runtimes - Docker's ``daemon.json`` is reformatted when it has to be changed. ``uninstall`` restores its
    exact bytes if nobody has edited it since. A number beyond a 64-bit float is refused.
  - >-
    Packaging - The tarball passes galaxy-importer, and includes ``CONTRIBUTING.md`` and ``SECURITY.md``.
bugfixes:
  - >-
    Modules and roles - A bug in a child process is shown with its traceback, and no longer looks like a refusal.
  - >-
    Driver and toolkit - The daemons that were stopped to unload a driver are started again by the next run after a
    kill, and a driver's file that was downloaded and then refused no longer stays on the node.
  - >-
    MIG and Kubernetes - A CDI spec that cannot be rewritten after a rollback is reported with the first failure.
