---
- name: Set up the guest
  ansible.builtin.include_tasks: guest.yml
  when: _nvidia_vgpu_is_guest

- name: Set up the host
  when: not _nvidia_vgpu_is_guest
  block:
    # The IOMMU may take a reboot, which must not come before a wrong file is refused.
    - name: Check the vGPU manager's file
      ansible.builtin.include_tasks:
        file: manager_module.yml
        apply:
          check_mode: true
          vars:
            _gpu_preflight: true
      when: not ansible_check_mode and _gpu_may_reboot

    - name: Set up the IOMMU
      ansible.builtin.include_role:
        name: gpunode.provision._common
        tasks_from: iommu

    - name: Set up the vGPU manager
      ansible.builtin.include_tasks: manager.yml

    - name: Make the vGPUs
      ansible.builtin.include_tasks: layout.yml
