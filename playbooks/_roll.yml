---
# Private. Each batch is verified before the next begins, and the first failure ends the run.
- name: Restart, reboot and verify
  hosts: "{{ _gpu_group if _gpu_group | default('') in groups else '!all' }}"
  strategy: linear
  become: true
  gather_facts: false
  order: sorted
  serial:
    - 1
    - "{{ _gpu_batch | default(1) }}"
  any_errors_fatal: true
  vars:
    _gpu_rebuilds: "{{ 'rebuild' in _gpu_plan.reasons }}"
  roles:
    - gpunode.provision.gpu
  tasks:
    - name: Switch the workload and install its software
      ansible.builtin.import_tasks: tasks/software.yml
      when: _gpu_rebuilds

    - name: Make the vGPUs
      ansible.builtin.include_role:
        name: gpunode.provision.nvidia_vgpu
        tasks_from: layout
      when: _gpu_workload == 'vm-vgpu' and not _gpu_rebuilds

    - name: Partition the GPUs
      ansible.builtin.import_tasks: tasks/mig.yml

    - name: Make the spec
      ansible.builtin.import_role:
        name: gpunode.provision.nvidia_cdi
      when: _gpu_is_container and (_gpu_rebuilds or 'partition' in _gpu_plan.reasons)

    - name: Set up the runtimes
      ansible.builtin.import_role:
        name: gpunode.provision.nvidia_runtime
      when: _gpu_is_container

    - name: Verify the GPUs
      ansible.builtin.import_role:
        name: gpunode.provision.nvidia_verify
      vars:
        _nvidia_verify_node_only: true
        _nvidia_verify_require_vgpus: false
