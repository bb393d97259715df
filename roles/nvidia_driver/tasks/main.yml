---
- name: Set up the driver
  ansible.builtin.import_tasks: module.yml

- name: Finish across a reboot
  ansible.builtin.include_role:
    name: gpunode.provision._common
    tasks_from: reboot_and_repeat
  vars:
    _common_call: module.yml
    _common_register: nvidia_driver_result
    _common_purpose: load the NVIDIA driver
  when: nvidia_driver_result.reboot_required and not _gpu_dry_run

- name: Tell the handlers that the driver changed
  ansible.builtin.import_role:
    name: gpunode.provision._common
    tasks_from: driver_changed
  when: nvidia_driver_result.driver_changed
