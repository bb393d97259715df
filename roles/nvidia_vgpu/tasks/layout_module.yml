---
# Private. One call of the module. Leaves _nvidia_vgpu_layout_result on each host.
- name: Make the virtual functions and the vGPUs, now and at every boot
  gpunode.provision.vgpu:
  module_defaults:
    gpunode.provision.vgpu: "{{ _nvidia_vgpu_layout_arguments }}"
  register: _nvidia_vgpu_layout_result
