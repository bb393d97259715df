---
- name: Make the MIG layout, with a reboot if it takes one
  ansible.builtin.include_role:
    name: gpunode.provision._common
    tasks_from: call_across_reboot
  vars:
    _common_call: module.yml
    _common_result: "{{ _nvidia_mig_call }}"
    _common_purpose: change the MIG mode
  when: _gpu_wants_mig
