---
# Private. One call of the module.
- name: Install or adopt the vGPU manager
  gpunode.provision.vgpu_manager:
  module_defaults:
    gpunode.provision.vgpu_manager: "{{ _nvidia_vgpu_manager_arguments }}"
  register: _nvidia_vgpu_manager_result
