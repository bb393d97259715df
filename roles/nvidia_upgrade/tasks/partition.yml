---
# Private. The vGPUs come first, since their types decide the instances beneath them.
- name: Make the vGPUs
  ansible.builtin.include_role:
    name: gpunode.provision.nvidia_vgpu
    tasks_from: layout
  when: _nvidia_upgrade_wants_vgpus

- name: Make the MIG layout
  ansible.builtin.include_role:
    name: gpunode.provision.nvidia_mig
  when: _gpu_wants_mig
