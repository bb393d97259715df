---
argument_specs:
  main:
    short_description: Keep the CDI spec right across reboots and driver changes
    description: >-
      Writes the CDI spec, and installs gpu-node and the units that rebuild it before the runtimes start and after
      each driver change.
    author: The gpunode.provision maintainers (@gpunode)
    options:
      nvidia_cdi_spec_path:
        description: The spec file. Empty means nvidia.yaml in the last spec folder, /var/run/cdi.
        type: str
        default: ""
      nvidia_cdi_generator:
        description: auto uses nvidia-ctk where it is installed and every GPU answers. native needs no toolkit.
        type: str
        choices: [auto, nvidia-ctk, native]
        default: auto
      nvidia_cdi_driver_root:
        description: Where the driver's files are. Empty means where they are found.
        type: str
        default: ""
      nvidia_cdi_dev_root:
        description: The folder that holds dev/. Empty means the driver root if it has device nodes, else /.
        type: str
        default: ""
      nvidia_cdi_hook_path:
        description: The path of nvidia-cdi-hook. Empty means nvidia-ctk's own choice.
        type: str
        default: ""
      nvidia_cdi_name_strategies:
        description: How devices are named.
        type: list
        elements: str
        choices: [index, type-index, uuid]
        default: [index, uuid]
      nvidia_cdi_version:
        description: The spec's format. Every runtime with CDI reads 0.5.0.
        type: str
        choices: [0.5.0, 0.6.0, 0.7.0, 0.8.0, 1.0.0, 1.1.0]
        default: 0.5.0
      nvidia_cdi_boot_wait:
        description: >-
          Seconds for which a boot waits for a late driver before runtimes start. It keeps trying afterwards.
        type: int
        default: 60
      nvidia_cdi_forget_gpus:
        description: PCI addresses of GPUs that were removed for good, so that verification stops expecting them.
        type: list
        elements: str
        default: []
