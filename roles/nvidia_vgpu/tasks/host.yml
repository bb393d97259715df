---
# The IOMMU may take a reboot, which must not come before a wrong file is refused.
- name: Check the vGPU manager's file
  ansible.builtin.include_tasks:
    file: manager.yml
    apply:
      check_mode: true
      vars:
        _gpu_preflight: true
  when: _gpu_workload is not defined and not ansible_check_mode and _gpu_may_reboot

- name: Set up the IOMMU
  ansible.builtin.include_role:
    name: gpunode.provision._common
    tasks_from: iommu

- name: Set up the vGPU manager
  ansible.builtin.import_tasks: manager.yml
