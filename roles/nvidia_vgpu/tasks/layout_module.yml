---
# Private. One call of the module. Leaves _nvidia_vgpu_result on each host.
- name: Make the virtual functions and the vGPUs, now and at every boot
  gpunode.provision.vgpu:
  module_defaults:
    gpunode.provision.vgpu: "{{ _nvidia_vgpu_layout_arguments }}"
  register: _nvidia_vgpu_call

- name: Keep the result that tells what changed
  ansible.builtin.set_fact:
    _nvidia_vgpu_result: "{{ _nvidia_vgpu_call }}"
  when: not _common_rebooted
