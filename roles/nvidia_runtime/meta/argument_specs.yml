---
argument_specs:
  main:
    short_description: Give containerd the NVIDIA handlers
    description: >-
      Adds the handlers nvidia and nvidia-cdi to containerd and turns CDI on. It restarts containerd only on a change,
      and puts the old config back if containerd does not come back. A node with no containerd of its own is left
      alone.
    author: The gpunode.provision maintainers (@gpunode)
    options:
      nvidia_runtime_containerd_config_path:
        description: containerd's root config. Empty means the one that the daemon uses.
        type: str
        default: ""
      nvidia_runtime_containerd_executable:
        description: containerd's program. Empty means the one that runs.
        type: str
        default: ""
      nvidia_runtime_enable_cdi:
        description: Whether containerd itself injects CDI devices.
        type: bool
        default: true
      nvidia_runtime_default_handler:
        description: The handler for pods with no runtime class. Empty keeps the node's.
        type: str
        default: ""
      nvidia_runtime_restart:
        description: Whether to restart containerd when it needs that.
        type: bool
        default: true
      nvidia_runtime_enable_cri:
        description: Whether CRI may be turned on where the config disables it.
        type: bool
        default: false
      nvidia_runtime_convert_version_1:
        description: Whether a version 1 config may be converted, which containerd 2 needs.
        type: bool
        default: false
      nvidia_runtime_take_over:
        description: Whether someone else's handlers of the same names, such as the GPU Operator's, may be replaced.
        type: bool
        default: false
