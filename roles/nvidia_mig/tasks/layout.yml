---
# Private.
- name: Make the MIG layout
  ansible.builtin.import_tasks: module.yml

- name: Finish across a reboot
  ansible.builtin.include_role:
    name: gpunode.provision._common
    tasks_from: reboot_and_repeat
  vars:
    _common_call: module.yml
    _common_register: nvidia_mig_result
    _common_purpose: change the MIG mode
  when: nvidia_mig_result.reboot_required | default(false) and not _gpu_dry_run
