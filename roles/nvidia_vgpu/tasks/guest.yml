---
# Private. Leaves _nvidia_vgpu_guest_result on each host.
- name: Refuse two licence tokens
  ansible.builtin.fail:
    msg: Set only one of nvidia_vgpu_guest_token and nvidia_vgpu_guest_token_file.
  when: nvidia_vgpu_guest_token is truthy and nvidia_vgpu_guest_token_file is truthy

- name: Set up the guest driver
  ansible.builtin.include_role:
    name: gpunode.provision._common
    tasks_from: call_across_reboot
  vars:
    _common_call: guest_module.yml
    _common_result: "{{ _nvidia_vgpu_guest_result }}"
    _common_purpose: load the NVIDIA guest driver
