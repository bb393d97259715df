---
argument_specs:
  main:
    short_description: Install or adopt the NVIDIA Container Toolkit
    description: >-
      Installs the container toolkit at one pinned version, and adds the runtime wrapper that the nvidia-cdi handler
      needs. The variable C(nvidia_toolkit_result) has what the module gpu_toolkit returns.
    author: The gpunode.provision maintainers (@gpunode)
    options:
      nvidia_toolkit_version:
        description: The exact version. Empty keeps an installed toolkit, and gives a node without one 1.20.2.
        type: str
        default: ""
      nvidia_toolkit_add_repos:
        description: >-
          Whether to add the repositories that the packages need, where they are not listed yet. Unset keeps the earlier
          value, at first true.
        type: bool
        default: null
      nvidia_toolkit_repo_url:
        description: >-
          NVIDIA's repository or a mirror of it; the folder that holds gpgkey and stable/. Unset keeps the earlier
          value. At first, or if it is empty, https://nvidia.github.io/libnvidia-container.
        type: str
        default: null
      nvidia_toolkit_repo_key_fingerprint:
        description: >-
          The key that must have signed the repository. Unset keeps the earlier value. At first, or if it is empty,
          NVIDIA's.
        type: str
        default: null
      nvidia_toolkit_pin:
        description: >-
          Whether to hold the packages at their version. With false, the holds that the collection made are released.
          Unset keeps the earlier value, at first true.
        type: bool
        default: null
      nvidia_toolkit_repo_key:
        description: >-
          The repository's key, as a URL or an absolute path on the node. Unset keeps the earlier value. At first, or if
          it is empty, the one in the repository.
        type: str
        default: null
