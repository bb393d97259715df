---
- name: Set up the guest
  ansible.builtin.include_tasks: guest.yml
  when: _nvidia_vgpu_is_guest

- name: Set up the host
  when: not _nvidia_vgpu_is_guest
  block:
    - name: Set up the IOMMU and the vGPU manager
      ansible.builtin.include_tasks: host.yml

    - name: Make the vGPUs
      ansible.builtin.include_tasks: layout.yml
      when: not _gpu_before_roll
