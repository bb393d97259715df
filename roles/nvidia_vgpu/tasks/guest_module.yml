---
# Private. One call of the module.
- name: Install or adopt the guest driver
  gpunode.provision.vgpu_guest:
  module_defaults:
    gpunode.provision.vgpu_guest: "{{ _nvidia_vgpu_guest_arguments }}"
  register: _nvidia_vgpu_guest_result
