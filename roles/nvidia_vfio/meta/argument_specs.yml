---
argument_specs:
  main:
    short_description: Bind GPUs to VFIO for passthrough, and keep them so across reboots
    description: >-
      Sets up the IOMMU, binds each chosen GPU with its whole IOMMU group, and has each boot do the same. The variable
      C(nvidia_vfio_result) has what the module vfio returns.
    author: The gpunode.provision maintainers (@gpunode)
    options:
      nvidia_vfio_gpus:
        description: >-
          PCI addresses, indexes in PCI address order, or C(all). A GPU that this role bound and that is no longer
          listed goes back to the host. Unset keeps those on record. On a switch to vm-passthrough, or on such a node
          with none on record, it means all.
        type: raw
        default: null
      nvidia_vfio_leave_nvswitches:
        description: >-
          Whether NVSwitches stay with the host, for VMs whose driver is loaded with NVreg_NvLinkDisable=1. With false
          they go with the GPUs, which takes every GPU. Unset keeps the earlier value, at first false.
        type: bool
        default: null
