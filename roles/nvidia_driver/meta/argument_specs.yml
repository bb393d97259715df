---
argument_specs:
  main:
    short_description: Install or adopt the NVIDIA driver
    description: >-
      Installs the driver that suits the GPUs, with kernel headers and, on NVSwitch systems, the fabric manager. It
      keeps nouveau away, pins the whole stack, loads it and starts its daemons. A driver that is already there is
      adopted and never replaced.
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
      nvidia_driver_package_version:
        description: The exact version, such as 580.178.04. Empty means the newest of the branch.
        type: str
        default: ""
      nvidia_driver_packages:
        description: >-
          Packages to install in place of NVIDIA's metapackage. The first decides the version, and {branch} in a name
          stands for the branch.
        type: list
        elements: str
        default: []
      nvidia_driver_add_repos:
        description: Whether to add NVIDIA's repository when packages are needed and it is not listed yet.
        type: bool
        default: true
      nvidia_driver_repo_url:
        description: NVIDIA's repository or a mirror of it, without distribution and architecture.
        type: str
        default: https://developer.download.nvidia.com/compute/cuda/repos
      nvidia_driver_repo_key_fingerprint:
        description: The key that must have signed the repository. Empty means NVIDIA's.
        type: str
        default: ""
      nvidia_driver_pin:
        description: Whether to hold the packages at their version.
        type: bool
        default: true
      nvidia_driver_persistence_mode_on:
        description: Whether to run nvidia-persistenced. false leaves that daemon as it is.
        type: bool
        default: true
      nvidia_driver_reboot_timeout:
        description: Seconds to wait for a node that reboots.
        type: int
        default: 1800
