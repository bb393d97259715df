---
- name: Set up the driver
  ansible.builtin.include_role:
    name: gpunode.provision._common
    tasks_from: call_across_reboot
  vars:
    _common_call: module.yml
    _common_result: "{{ _nvidia_driver_result }}"
    _common_purpose: load the NVIDIA driver
