---
# Private. These come before the driver, which then finds only the GPUs that are the host's.
- name: Settle the workload
  ansible.builtin.include_role:
    name: gpunode.provision._common
    tasks_from: workload
  when: "'workload' in _gpu_stages[_gpu_stage]"

- name: Turn on the IOMMU
  ansible.builtin.include_role:
    name: gpunode.provision._common
    tasks_from: iommu
  when: "'iommu' in _gpu_stages[_gpu_stage]"

- name: Pass GPUs through
  ansible.builtin.include_role:
    name: gpunode.provision.nvidia_vfio
    tasks_from: bind
  when: "'vfio' in _gpu_stages[_gpu_stage]"

- name: Set up the vGPU manager
  ansible.builtin.include_role:
    name: gpunode.provision.nvidia_vgpu
    tasks_from: manager
  when: "'vgpu_manager' in _gpu_stages[_gpu_stage]"

- name: Make the vGPUs
  ansible.builtin.include_role:
    name: gpunode.provision.nvidia_vgpu
    tasks_from: layout
  when: "'vgpu' in _gpu_stages[_gpu_stage]"

- name: Set up the guest driver
  ansible.builtin.include_role:
    name: gpunode.provision.nvidia_vgpu
    tasks_from: guest
  when: "'vgpu_guest' in _gpu_stages[_gpu_stage]"
