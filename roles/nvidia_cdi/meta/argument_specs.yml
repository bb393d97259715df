---
argument_specs:
  main:
    short_description: Keep the CDI spec right across reboots and driver changes
    description: >-
      Writes the CDI spec, and installs gpu-node and the units that rebuild it before the runtimes start and after each
      driver change. The variable C(nvidia_cdi_result) has changed and changes.
    author: The gpunode.provision maintainers (@gpunode)
    options:
      nvidia_cdi_spec_path:
        description: >-
          The spec file. Unset keeps the earlier value. At first, or if it is empty, nvidia.yaml in the last spec
          folder, /var/run/cdi.
        type: str
        default: null
      nvidia_cdi_generator:
        description: >-
          One of auto, nvidia-ctk and native. auto uses nvidia-ctk where it is installed and every GPU answers. native
          needs no toolkit. Unset keeps the earlier value, at first auto.
        type: str
        default: null
      nvidia_cdi_driver_root:
        description: >-
          Where the driver's files are. Unset keeps the earlier value. At first, or if it is empty, where they are
          found.
        type: str
        default: null
      nvidia_cdi_dev_root:
        description: >-
          The folder that holds dev/. Unset keeps the earlier value. At first, or if it is empty, the driver root if it
          has device nodes, else /.
        type: str
        default: null
      nvidia_cdi_hook_path:
        description: >-
          The path of nvidia-cdi-hook. Unset keeps the earlier value. At first, or if it is empty, nvidia-ctk's own
          choice.
        type: str
        default: null
      nvidia_cdi_name_strategies:
        description: >-
          How devices are named, from index, type-index and uuid. Unset keeps the earlier value. At first, or if the
          list is empty, index and uuid.
        type: list
        elements: str
        default: null
      nvidia_cdi_version:
        description: >-
          The spec's format, from 0.5.0 to 1.1.0. Unset keeps the earlier value. At first, or if it is empty, 0.5.0,
          which every runtime with CDI reads.
        type: str
        default: null
      nvidia_cdi_boot_wait:
        description: >-
          Seconds for which a boot waits for a late driver before runtimes start. It keeps trying afterwards. Unset
          keeps the earlier value, at first 60.
        type: int
        default: null
      nvidia_cdi_forget_gpus:
        description: PCI addresses of GPUs that were removed for good, so that verification stops expecting them.
        type: list
        elements: str
        default: []
