---
argument_specs:
  main:
    short_description: Partition GPUs with MIG, and keep them so across reboots
    description: >-
      Sets MIG mode, makes the instances, has the CDI spec follow, and has each boot do the same. It needs a loaded
      driver. The variable C(nvidia_mig_result) has what the module mig returns.
    author: The gpunode.provision maintainers (@gpunode)
    options:
      nvidia_mig_layout:
        description: >-
          A list of entries with C(gpus) and C(profiles), as the mig module takes it. Empty leaves the GPUs as they are.
        type: raw
        default: []
      nvidia_mig_config_file:
        description: A mig-parted config file on the controller, in place of the layout.
        type: str
        default: ""
      nvidia_mig_config_name:
        description: Which config of that file to use. Empty means the only one, or the one named C(default).
        type: str
        default: ""
      nvidia_mig_take_over:
        description: Whether to replace mig-parted where it would undo the layout.
        type: bool
        default: false
