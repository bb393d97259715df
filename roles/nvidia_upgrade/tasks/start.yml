---
# Private. From a node that has been switched or rebooted to a verified one.
- name: Start the driver and all that runs on it
  ansible.builtin.import_tasks: call.yml
  vars:
    _nvidia_upgrade_phase: start

- name: Partition the GPUs
  ansible.builtin.include_tasks: partition.yml
  vars:
    _gpu_drain: "{{ 'done' if _nvidia_upgrade_begun.drains and not _nvidia_upgrade_answer.has_machines else 'none' }}"
  when: _nvidia_upgrade_wants_layout and _nvidia_upgrade_failure is falsy

- name: Verify the GPUs
  ansible.builtin.include_role:
    name: gpunode.provision.nvidia_verify
  vars:
    _nvidia_verify_node_only: true
    _nvidia_verify_require_vgpus: false

- name: Bring the node's pods and GPU resources back
  when: "'kubernetes' in _nvidia_upgrade_begun.drains"
  block:
    - name: Start the paused pods, and count the GPUs
      ansible.builtin.include_tasks: kubernetes.yml
      vars:
        _nvidia_upgrade_state: running

    - name: Verify that a pod gets a GPU
      ansible.builtin.include_role:
        name: gpunode.provision.nvidia_verify
        tasks_from: pods
      vars:
        _nvidia_verify_nodes: ["{{ _nvidia_upgrade_node }}"]
        _nvidia_verify_only_these: true
      when:
        - _nvidia_upgrade_seen.workload == 'container'
        - _gpu_wants_pod_verification
