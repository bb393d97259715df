---
ancestor: null
releases:
  0.1.0:
    changes:
      major_changes:
        - >-
          Modules ``gpu_facts``, ``cdi_spec``, ``cdi_info``, ``containerd_runtime``, ``gpu_driver``, ``gpu_toolkit``,
          ``gpu_node`` and ``gpu_verify``.
        - >-
          Playbooks ``site`` and ``verify``.
        - >-
          Roles ``nvidia_driver``, ``nvidia_toolkit``, ``nvidia_cdi``, ``nvidia_runtime`` and ``nvidia_verify``.
        - >-
          The ``gpu-node`` command and its boot units.
    release_date: "2026-12-25"
  0.2.0:
    changes:
      bugfixes:
        - >-
          A default ``nvidia`` handler that lacks runc's ``SystemdCgroup`` gets it.
        - >-
          A version that YAML has read as a decimal number is refused by name, unless it can be a whole driver version.
        - >-
          An interrupted install is finished with its dependencies and triggers. Failures name an unreadable mirror or a
          full disk.
        - >-
          No reboot is made into a kernel that lacks the driver's module.
      major_changes:
        - >-
          GKE: the role and playbook ``gke_cos``. ``site`` recognises Container-Optimized OS.
        - >-
          Kubernetes: the role ``nvidia_kubernetes``, ``gpu_device_list_strategy``, ``gpu_strict_allocation``, and
          verification with pods.
        - >-
          MIG, vGPU and passthrough: the roles ``nvidia_mig``, ``nvidia_vgpu``, ``nvidia_vfio`` and
          ``nvidia_consumers``, and the playbook ``openshift``. ``gpu_workload`` also takes ``vm-vgpu`` and
          ``vm-passthrough``, and defaults to ``auto``, which keeps a node's workload.
        - >-
          RHEL, Rocky and Alma 8 to 10, Amazon Linux 2023 and SLES 15. ``site`` installs Python 3.11 where theirs is too
          old. An adopted RPM driver or toolkit is locked, as with apt.
        - >-
          The playbook ``upgrade``, the role ``nvidia_upgrade``, and the modules ``gpu_upgrade``, ``gpu_drain`` and
          ``gpu_slurm_drain``.
        - >-
          The playbooks ``doctor`` and ``report``, their roles ``nvidia_doctor`` and ``nvidia_report``, the modules
          ``gpu_doctor``, ``gpu_cluster_doctor``, ``gpu_support_bundle`` and ``gpu_report``, and ``gpu-node doctor`` and
          ``gpu-node bundle``.
        - >-
          ``nvidia_runtime`` also sets up and verifies K3s, RKE2, CRI-O, Docker and Podman where it finds them, which
          may restart them if that stops no container or control plane. ``nvidia_runtime_manage: [containerd]`` keeps it
          to containerd. Verification now fails where one of them is set up and does not deliver the GPU, or where K3s
          or RKE2 is down.
      minor_changes:
        - >-
          A driver under ``nvidia_cdi_driver_root`` is left to its owner, and the handler ``nvidia`` is told where a
          driver outside ``/`` is.
        - >-
          Closed networks: ``gpu_proxy``, keys from local files, and ``gpu_image_archives`` with the module
          ``gpu_images``.
        - >-
          Examples for Terraform, GitHub Actions, GitLab, ``ansible-pull`` and execution environments;
          ``tools/compare_gpu.py``.
        - >-
          Modules ``k3s_runtime``, ``crio_runtime``, ``docker_runtime``, ``podman_cdi_info``, ``runtime_snippet``,
          ``kubernetes_node_info``, ``gpu_cluster``, ``gpu_cluster_verify``, ``gke_cos_pool``, ``mig``, ``vgpu``,
          ``vfio``, ``gpu_workload``, ``gpu_iommu``, ``vgpu_manager``, ``vgpu_guest``, ``gpu_consumers``,
          ``gpu_consumers_info``, ``gpu_cluster_workloads`` and ``gpu_openshift``.
        - >-
          Snippets for Kubespray, EKS, k0s, MicroK8s and OpenShift.
        - >-
          The playbook ``uninstall``, the role ``nvidia_uninstall`` and the module ``gpu_uninstall``.
        - >-
          The variables of NVIDIA's own driver role keep their meaning, or fail with the name to use.
        - >-
          ``gpu_facts`` reports ``workload``, ``nested``, each GPU's ``vgpu``, and the version of Podman 5.
        - >-
          ``nvidia_driver``: the sources ``distribution``, ``runfile`` and ``installed``, module parameters, Secure
          Boot, SELinux, NVLSM, peermem and DCGM. A fabric manager of another version than the driver is replaced.
        - >-
          ``site`` works on nodes that are containers, as with kind, and prepares machine images with
          ``gpu_machine_image``.
    release_date: "2026-12-29"
  0.3.0:
    changes:
      bugfixes:
        - >-
          A GKE pool that is scaled to zero keeps its choice of installer and its wait for MIG instances, and takes
          changed settings.
        - >-
          A driver can be installed from a runfile after a packaged one was uninstalled, with no reboot between.
        - >-
          A machine image for nodes with NVSwitches gets a driver that has a fabric manager.
        - >-
          After a failed rebuild of the initramfs, an uninstall or a rollback puts the modprobe file back.
        - >-
          The ``-c`` of a wrapper such as ``taskset`` is no longer taken for the config of a stopped containerd.
        - >-
          The helm command in a written values file names the chart's mirror.
        - >-
          The playbook ``openshift`` refuses an empty layout file.
        - >-
          Under the collection's own playbooks, a relative kubeconfig, chart or output folder starts at the working
          folder.
        - >-
          ``upgrade`` follows ``nvidia_driver_companion_packages``, and an adopted driver can be changed again after a
          cut-off switch.
      minor_changes:
        - >-
          Modules and ``gpu-node`` start faster. Nodes keep bytecode in ``/var/cache/gpu-node``, which ``uninstall``
          removes.
        - >-
          ``--diff`` prints each step on a line of its own.
    release_date: "2026-12-30"
