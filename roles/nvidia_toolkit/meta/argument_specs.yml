---
argument_specs:
  main:
    short_description: Install or adopt the NVIDIA Container Toolkit
    description: >-
      Installs the container toolkit at one pinned version, and adds the runtime wrapper that the nvidia-cdi handler
      needs.
    author: The gpunode.provision maintainers (@gpunode)
    options:
      nvidia_toolkit_version:
        description: The exact version. Empty keeps an installed toolkit, and gives a node without one 1.20.2.
        type: str
        default: ""
      nvidia_toolkit_add_repos:
        description: Whether to add NVIDIA's repository when packages are needed and it is not listed yet.
        type: bool
        default: true
      nvidia_toolkit_repo_url:
        description: NVIDIA's repository or a mirror of it; the folder that holds gpgkey and stable/.
        type: str
        default: https://nvidia.github.io/libnvidia-container
      nvidia_toolkit_repo_key_fingerprint:
        description: The key that must have signed the repository. Empty means NVIDIA's.
        type: str
        default: ""
      nvidia_toolkit_pin:
        description: Whether to hold the packages at their version.
        type: bool
        default: true
      nvidia_toolkit_repo_key:
        description: The repository's key, as a URL or an absolute path on the node. Empty means the one in the repository.
        type: str
        default: ""
