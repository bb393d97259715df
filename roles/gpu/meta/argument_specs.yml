---
argument_specs:
  main:
    short_description: Settings that all roles share
    description: >-
      Holds and checks the variables that every role of this collection reads. The other roles depend on it, so a play
      need not name it. It makes no call to a node.
    author: The gpunode.provision maintainers (@gpunode)
    options:
      gpu_workload:
        description: What the GPUs are for.
        type: str
        choices: [container]
        default: container
      gpu_allow_reboot:
        description: Whether a node may be rebooted where nothing else makes its GPUs usable.
        type: bool
        default: false
      gpu_allow_disruption:
        description: Whether a restart or reboot may stop containers, users of a GPU or a control plane.
        type: bool
        default: false
      gpu_serial:
        description: >-
          How many nodes the site playbook restarts or reboots at a time after the first; a number or a percentage.
        type: str
        default: 1
      gpu_cdi_spec_dirs:
        description: >-
          The folders in which runtimes look for CDI specs, lowest priority first. Empty means /etc/cdi and
          /var/run/cdi, and leaves containerd's own setting alone.
        type: list
        elements: str
        default: []
