---
# Leaves _gpu_iommu_result on each host.
- name: Turn on the IOMMU, with a reboot if it takes one
  ansible.builtin.include_role:
    name: gpunode.provision._common
    tasks_from: call_across_reboot
  vars:
    _common_call: iommu_module.yml
    _common_result: "{{ _gpu_iommu_result }}"
    _common_purpose: turn on the IOMMU
    _common_failure: The node was rebooted, and its IOMMU is still off. Check that the boot loader passes on the new kernel arguments.
