---
# Private.
- name: Set up the vGPU manager
  ansible.builtin.import_tasks: manager_module.yml

- name: Finish across a reboot
  ansible.builtin.include_role:
    name: gpunode.provision._common
    tasks_from: reboot_and_repeat
  vars:
    _common_call: manager_module.yml
    _common_register: _nvidia_vgpu_manager_result
    _common_purpose: load the NVIDIA vGPU manager
  when: _nvidia_vgpu_manager_result.reboot_required and not _gpu_dry_run

- name: Sum up the role
  ansible.builtin.import_tasks: result.yml

- name: Tell the handlers that the driver changed
  ansible.builtin.import_role:
    name: gpunode.provision._common
    tasks_from: driver_changed
  when: _nvidia_vgpu_manager_result.driver_changed
