---
# Leaves _gpu_iommu_result on each host.
- name: Turn on the IOMMU
  ansible.builtin.import_tasks: iommu_module.yml

- name: Finish across a reboot
  ansible.builtin.include_role:
    name: gpunode.provision._common
    tasks_from: reboot_and_repeat
  vars:
    _common_call: iommu_module.yml
    _common_register: _gpu_iommu_result
    _common_purpose: turn on the IOMMU
    _common_failure: The node was rebooted, and its IOMMU is still off. Check that the boot loader passes on the new kernel arguments.
  when: _gpu_iommu_result.reboot_required and not _gpu_dry_run
