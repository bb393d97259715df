---
# Private. From whatever a node has to the running driver of its workload.
- name: Settle the workload
  ansible.builtin.import_role:
    name: gpunode.provision._common
    tasks_from: workload

# Before the driver, which then finds only the GPUs that are the host's.
- name: Pass GPUs through
  ansible.builtin.include_role:
    name: gpunode.provision.nvidia_vfio
  when: _gpu_wants_vfio and not _gpu_before_roll

- name: Set up the vGPU host or guest
  ansible.builtin.include_role:
    name: gpunode.provision.nvidia_vgpu
  when: _gpu_wants_vgpu

- name: Install the driver
  ansible.builtin.import_role:
    name: gpunode.provision.nvidia_driver
  when:
    - _gpu_is_container
    # A guest driver that is not there yet would be taken for none.
    - not (_nvidia_vgpu_guest_result.changes | default([]) is truthy and _gpu_dry_run)

# Before the toolkit, which comes out of an image on Container-Optimized OS.
- name: Load images from files
  gpunode.provision.gpu_images:
    archives: "{{ gpu_image_archives }}"
  register: _gpu_images_result
  when: gpu_image_archives is truthy

- name: Install the toolkit
  ansible.builtin.import_role:
    name: gpunode.provision.nvidia_toolkit
  vars:
    _nvidia_toolkit_strict_after: "{{ ['docker', 'plugin'] if _gpu_changes_cluster else ['docker'] }}"
  when: _gpu_is_container
