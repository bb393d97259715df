---
# Private.
- name: Note the role's result
  ansible.builtin.set_fact:
    nvidia_vgpu_result: >-
      {{ [_nvidia_vgpu_manager_result | default({}), _nvidia_vgpu_guest_result | default({}), _nvidia_vgpu_layout_result | default({})]
         | gpunode.provision._joined_results }}
