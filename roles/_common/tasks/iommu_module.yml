---
# One call of the module, for iommu.yml. After the reboot it only checks, and names the cause if the GPUs still have no groups.
- name: Turn on the IOMMU
  gpunode.provision.gpu_iommu:
    kernel_args: "{{ omit if gpu_iommu_kernel_args is none else gpu_iommu_kernel_args }}"
    allow_reboot: "{{ _gpu_may_reboot }}"
    allow_disruption: "{{ gpu_allow_disruption }}"
  check_mode: "{{ _common_rebooted or omit }}"
  register: _gpu_iommu_result
