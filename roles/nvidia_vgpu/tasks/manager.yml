---
# Private. Leaves _nvidia_vgpu_manager_result on each host.
- name: Set up the vGPU manager
  ansible.builtin.include_role:
    name: gpunode.provision._common
    tasks_from: call_across_reboot
  vars:
    _common_call: manager_module.yml
    _common_result: "{{ _nvidia_vgpu_manager_result }}"
    _common_purpose: load the NVIDIA vGPU manager
