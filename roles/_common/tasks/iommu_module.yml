---
# One call of the module, for iommu.yml. After the reboot it only checks, and names the cause if the GPUs still have no groups.
- name: Turn on the IOMMU
  gpunode.provision.gpu_iommu:
  module_defaults:
    gpunode.provision.gpu_iommu: "{{ _gpu_iommu_arguments }}"
  check_mode: "{{ _gpu_rebooted or omit }}"
  register: _gpu_iommu_result
