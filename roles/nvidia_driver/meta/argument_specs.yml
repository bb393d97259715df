---
argument_specs:
  main:
    short_description: Install or adopt the NVIDIA driver
    description: >-
      Installs the driver that suits the GPUs, with kernel headers and, on NVSwitch systems, the fabric manager. It
      keeps nouveau away, pins the whole stack, loads it and starts its daemons. A driver that is already there is
      adopted and never replaced: a newer one that is asked for is reported as pending. The variable
      C(nvidia_driver_result) has what the module gpu_driver returns. The role notifies the handler topic
      C(nvidia_driver_changed) when it has installed, rebuilt or newly loaded a driver.
    author: The gpunode.provision maintainers (@gpunode)
    options:
      nvidia_driver_flavour:
        description: The kernel modules. auto is open, except for GPUs older than Turing.
        type: str
        choices: [auto, open, proprietary]
        default: auto
      nvidia_driver_branch:
        description: >-
          The branch, such as 580. Empty means the newest long-term branch on offer that supports every GPU.
        type: str
        default: ""
      nvidia_driver_version:
        description: >-
          The exact version, such as 580.178.04. Empty means the newest of the branch. A node that has an older driver
          keeps it until the playbook upgrade runs. Kubespray has a variable of this name too.
        type: str
        default: ""
      nvidia_driver_package_version:
        description: The name that NVIDIA's own role has for nvidia_driver_version. If both are set, they must agree.
        type: str
        default: ""
      nvidia_driver_packages:
        description: >-
          Packages to install in place of the usual ones. The first decides the version. In a name, {branch} stands for
          the branch and {kernel} for the kernel's release. Unset keeps the earlier value, and an empty list means the
          usual ones.
        type: list
        elements: str
        default: null
      nvidia_driver_add_repos:
        description: >-
          Whether to add the repositories that the packages need, where they are not listed yet. Unset keeps the earlier
          value, at first true.
        type: bool
        default: null
      nvidia_driver_repo_url:
        description: >-
          NVIDIA's repository or a mirror of it, without distribution and architecture. Unset keeps the earlier value.
          At first, or if it is empty, https://developer.download.nvidia.com/compute/cuda/repos.
        type: str
        default: null
      nvidia_driver_repo_key_fingerprint:
        description: >-
          The key that must have signed the repository. Unset keeps the earlier value. At first, or if it is empty,
          NVIDIA's.
        type: str
        default: null
      nvidia_driver_pin:
        description: >-
          Whether to hold the packages at their version. With false, the holds that the collection made are released.
          Unset keeps the earlier value, at first true.
        type: bool
        default: null
      nvidia_driver_persistence_mode_on:
        description: >-
          Whether to run nvidia-persistenced. false leaves that daemon as it is. Unset keeps the earlier value, at first
          true.
        type: bool
        default: null
      nvidia_driver_reboot_timeout:
        description: Seconds to wait for a node that reboots. If it is set, it overrides gpu_reboot_timeout in every role.
        type: int
        default: null
      nvidia_driver_source:
        description: >-
          Where the driver comes from; auto, nvidia, distribution, runfile or installed. distribution takes signed,
          precompiled modules where they are on offer, and installed installs no driver. auto is runfile if one is
          named, else where the installed driver came from, else nvidia. Unset keeps the earlier value, at first auto.
        type: str
        default: null
      nvidia_driver_kernel:
        description: >-
          The kernel that gets the module; running, next or a release. For another than the running one, nothing is
          loaded or started, so use this role alone.
        type: str
        default: running
      nvidia_driver_repo_key:
        description: >-
          The repository's key, as a URL or an absolute path on the node. Unset keeps the earlier value. At first, or if
          it is empty, the one in the repository.
        type: str
        default: null
      nvidia_driver_epel_package:
        description: >-
          The name, URL or path of the package that adds EPEL, where DKMS is not on offer without it. Unset keeps the
          earlier value, and empty means the usual one.
        type: str
        default: null
      nvidia_driver_runfile_src:
        description: NVIDIA's runfile, as a URL or a path on the controller.
        type: str
        default: ""
        no_log: true
      nvidia_driver_runfile_checksum:
        description: Its SHA-256 checksum.
        type: str
        default: ""
      nvidia_driver_runfile_remote_src:
        description: Whether that path is on the node.
        type: bool
        default: false
      nvidia_driver_skip_reboot:
        description: As in NVIDIA's own role, true forbids reboots. Only gpu_allow_reboot permits one.
        type: bool
        default: false
      nvidia_driver_companion_packages:
        description: >-
          Lists of packages in place of the usual ones, under fabric_manager, nvlsm, dcgm or dcgm_exporter. Unset keeps
          the earlier value, and an empty dictionary means the usual ones.
        type: dict
        default: null
      nvidia_driver_module_params:
        description: >-
          Parameters for the kernel modules, as a dictionary, as NAME=VALUE words or as the text of a modprobe.d file.
          An empty dictionary removes them, and empty text leaves them as they are.
        type: raw
        default: ""
      nvidia_driver_module_file:
        description: >-
          The file in /etc/modprobe.d for the module parameters. Unset keeps the earlier one. At first, or if it is
          empty, gpu-node-nvidia.conf.
        type: str
        default: null
      nvidia_driver_secure_boot_check:
        description: >-
          Whether to refuse to build a module while the kernel does not trust the key that DKMS signs with. Unset keeps
          the earlier value, at first true.
        type: bool
        default: null
      nvidia_driver_mok_password:
        description: With this, that key is queued for enrolment. Someone confirms it with this password at the console.
        type: str
        default: ""
        no_log: true
      nvidia_driver_selinux_devices:
        description: Whether SELinux lets containers open GPU nodes that are mounted from the host. null leaves it as it is.
        type: raw
        default: null
      nvidia_driver_peermem:
        description: Whether to load nvidia_peermem, now and at each boot. null leaves it as it is.
        type: raw
        default: null
      nvidia_driver_dcgm:
        description: Whether to install and run DCGM. false leaves it as it is.
        type: bool
        default: false
      nvidia_driver_dcgm_exporter:
        description: Whether to install and run DCGM's exporter, and DCGM with it. false leaves it as it is.
        type: bool
        default: false
