---
breaking_changes:
  - >-
    Every controller: Run ``pip install -r requirements.txt``: nvidia-ml-py 12.570.86 or later is required.
  - >-
    If you have a Kubernetes cluster: `Strict allocation <docs/reference/allocation.md>`__ is now the default. Run ``site`` with
    the cluster named and ``nvidia_kubernetes_install=true``, which changes the plugin before the nodes and disturbs no
    pod. For a plugin that you install yourself, first give it ``SYS_ADMIN`` and a strategy other than ``envvar``. Until
    then ``site`` is refused and ``verify`` fails. Monitors that see every GPU by ``NVIDIA_VISIBLE_DEVICES`` need
    ``SYS_ADMIN`` too. ``gpu_strict_allocation=false`` keeps things as they were.
  - >-
    If you have the strategy ``envvar``, as HAMi on GKE had by default; containerd 1.6 or toolkit 1.17 under a kubelet:
    Drain the nodes, or pass ``gpu_allow_disruption=true``, and run with the install; on GKE that is
    ``gke_cos_install=true``. On containerd 1.6 also set ``gpu_device_list_strategy=cdi-annotations``, and with toolkit
    1.17 ``nvidia_toolkit_version``. Or set ``gpu_strict_allocation=false``.
  - >-
    If you have a play of your own with ``nvidia_toolkit``, on nodes with both Docker and a kubelet: Run ``site`` once,
    which keeps Docker's NVIDIA runtimes working under strict allocation.
  - >-
    If you have metrics that you scrape from HAMi's node ports: Scrape its Services, or set their ``service.type`` in
    your values.
  - >-
    If you have an OpenShift MachineConfig: Render and apply it again, once the plugin is fit for strict allocation. The
    handler ``nvidia`` now runs in CDI mode.
  - >-
    If you have a play that undoes a setting by leaving its variable out: Give an empty value, or the default itself,
    such as ``nvidia_driver_pin: true``. A chart gets the collection's pinned version only with ``chart_version: ""``.
  - >-
    If you have ``nvidia_runtime_default_handler: ""``, ``nvidia_runtime_docker_default_runtime: ""`` or
    ``gpu_cdi_spec_dirs: []`` in an inventory: These now take back what an earlier run set. Remove them to leave that as
    it is.
  - >-
    If you have ``nvidia_runtime_manage``, containerd's paths, companion or EPEL packages, ``nvidia_driver_source:
    installed``, the Secure Boot check, an adopted driver without a pin or persistence mode, or the settings of
    ``nvidia_consumers``: Give them once more, since earlier releases left no trace of them. Also run ``site`` before
    you upgrade containerd 1.6 or a Docker before 25, or CDI stays off there.
  - >-
    If you have a K3s or RKE2 server that lacks the handlers: Pass ``gpu_allow_disruption=true`` once. The run no longer
    passes without the runtime that kubelet uses.
  - >-
    If you have a Docker whose ``cdi-spec-dirs`` leave out the spec's folder: Add it, or set ``gpu_cdi_spec_dirs``.
  - >-
    If you have nodes whose jobs use no containers, with a runtime that cannot be set up: Set
    ``nvidia_runtime_manage=none``.
  - >-
    If you have EKS: Run ``site`` once, so that the handlers outlast a boot.
  - >-
    If you have Container-Optimized OS over SSH: Use ``gke_cos``, or set ``gpu_allow_transient=true``.
  - >-
    If you have a GKE pool whose nodes were labelled with kubectl: Give the labels to the pool.
  - >-
    If you have vGPUs under KubeVirt: Set its gate ``DisableMDEVConfiguration``. Then name the cluster, or set
    ``nvidia_vgpu_kubevirt_has_gate=true``. Patches that are written with no cluster are now JSON patches: use the
    command in their head.
  - >-
    If you have Slurm with MIG or mixed models: Set ``ConstrainDevices=yes`` and ``task/cgroup``, as the written
    ``slurm-cgroup.conf`` has it.
  - >-
    If you have passthrough on a host with NVSwitches: The switches stay on the host until you set
    ``nvidia_vfio_leave_nvswitches: false``. A new host hands them over with its last GPU.
  - >-
    If you have a config with an ACL that an earlier release edited: Set the ACL again, and check that the file's group
    has no more access than it should.
  - >-
    If you have a spec that ``cdi_spec`` alone wrote outside ``/run``, or that lies behind a link to a folder: Delete it
    before the next run, which otherwise sets it aside as somebody else's.
  - >-
    If you have NVIDIA handlers of your own, and a toolkit that we installed: Take them out before ``uninstall``.
  - >-
    If you have an ``upgrade`` that applies parameters or a layout and is meant to change the driver too: Set
    ``nvidia_driver_package_version``, or run it again afterwards. Set a version, branch or flavour only for nodes that
    are no vGPU host or guest. Finish an upgrade with this release once it has touched it.
  - >-
    If you have an ``upgrade`` of nodes whose runtimes no longer pass verification: Run ``site`` first. Until then they
    are refused before the drain.
  - >-
    If you have a run that finishes an ``upgrade`` without its ``nvidia_upgrade_return_tasks``: Name them again, or set
    the variable to ``""``.
  - >-
    If you have a report from records: A record older than 24 hours fails it. Send them more often, or raise
    ``nvidia_report_max_age``. If a web server reads the reports, check the controller's umask.
  - >-
    If you have a ``daemon.json`` in UTF-16: Save it as UTF-8.
  - >-
    If you have a MIG or vGPU file with an empty ``mig-devices:`` or ``vgpu-devices:``, ``%YAML 1.2`` or ``\/``: Write
    ``{}``, and remove the others. NVIDIA's tools refuse them too.
  - >-
    If you have a mirror: Add container toolkit 1.20.2, which a bare node now gets, and for GKE its image, which a pool
    gets at the next run. Installed packages are kept. For DCGM add its ``-proprietary`` packages. For HAMi add
    ``ingress-nginx/kube-webhook-certgen`` v1.6.9 with its digest, which replaces two images from personal accounts.
  - >-
    If you have MIG profiles with one slice and double memory, such as ``1g.20gb`` on an H100: They had too few
    multiprocessors, and the doctor reports ``mig-undersized``. They are left running. Run ``upgrade``, or run ``site``
    and reboot. Their MIG UUIDs may change.
  - >-
    If you have a Docker that started before the toolkit was installed: The next run restarts it if it is idle, so that
    ``--gpus`` works. Otherwise restart it or pass ``gpu_allow_disruption=true``. Until then the run warns, or fails if
    ``docker`` is in ``nvidia_runtime_manage``, and the doctor reports ``docker-gpus-unavailable``.
  - >-
    If you have vGPUs on a host with NVSwitches: Run the fabric manager with ``FABRIC_MODE=2``, as `the manual
    <docs/reference/partitions.md#hosts-with-nvswitches>`__ says. Until then layouts and upgrades are refused, and verification
    fails.
  - >-
    If you have Grace nodes with a kubelet, on branches 580 to 610: ``site`` sets
    ``NVreg_CoherentGPUMemoryMode=driver``, which counts after ``upgrade`` or a reboot. To keep GPU memory as a NUMA
    node, first set that parameter to ``numa`` in ``nvidia_driver_module_params``.
  - >-
    If you have HAMi on a partitioned GKE pool: Uninstall its release, which admitted no pod there. ``gke_cos_plugin``
    now defaults to ``auto``: HAMi as before, and NVIDIA's plugin on such a pool.
  - >-
    If you have HAMi with a CDI strategy on containerd 1.7.0 to 1.7.15, or CRI-O before 1.30: Before the next install,
    upgrade the runtime or set ``gpu_device_list_strategy=volume-mounts``.
  - >-
    If you have toolkit 1.17, and a CDI strategy: Set ``nvidia_toolkit_version`` before the device plugin is installed
    or upgraded. 1.17 fails on a hook in the plugin's spec, so ``auto`` no longer picks CDI there.
  - >-
    If you have Debian's own driver packages, and a CDI strategy: Restart the device plugin's pods once after ``site``,
    so that pods get ``nvidia-smi``.
