---
# Private.
- name: Refuse two licence tokens
  ansible.builtin.fail:
    msg: "{{ _nvidia_vgpu_refusals | join(' ') }}"
  when: _nvidia_vgpu_refusals is truthy

- name: Set up the guest driver
  ansible.builtin.import_tasks: guest_module.yml

- name: Finish across a reboot
  ansible.builtin.include_role:
    name: gpunode.provision._common
    tasks_from: reboot_and_repeat
  vars:
    _common_call: guest_module.yml
    _common_register: _nvidia_vgpu_guest_result
    _common_purpose: load the NVIDIA guest driver
  when: _nvidia_vgpu_guest_result.reboot_required and not _gpu_dry_run

- name: Sum up the role
  ansible.builtin.import_tasks: result.yml

- name: Tell the handlers that the driver changed
  ansible.builtin.import_role:
    name: gpunode.provision._common
    tasks_from: driver_changed
  when: _nvidia_vgpu_guest_result.driver_changed
