---
# Private. From a node that has been switched or rebooted to a proved one.
- name: Start the driver and all that runs on it
  ansible.builtin.import_tasks: call.yml
  vars:
    _nvidia_upgrade_phase: start

- name: Divide the GPUs
  ansible.builtin.include_tasks: divide.yml
  vars:
    _gpu_drained: "{{ _nvidia_upgrade_begun.drains is truthy and not _nvidia_upgrade_result.has_machines }}"
  when: _nvidia_upgrade_wants_layout and _nvidia_upgrade_failure is falsy

- name: Prove the GPUs
  ansible.builtin.include_role:
    name: gpunode.provision.nvidia_verify
  vars:
    _gpu_cluster_later: true
    _gpu_provisioning: true

- name: Bring the node's pods and GPU resources back
  when: "'kubernetes' in _nvidia_upgrade_begun.drains"
  block:
    - name: Start the paused pods, and count the GPUs
      ansible.builtin.include_tasks: kubernetes.yml
      vars:
        _nvidia_upgrade_state: running

    - name: Prove that a pod gets a GPU
      ansible.builtin.include_role:
        name: gpunode.provision.nvidia_verify
        tasks_from: pods
      vars:
        _nvidia_verify_nodes: ["{{ _nvidia_upgrade_node }}"]
        _nvidia_verify_only_these: true
      when:
        - _nvidia_upgrade_seen.workload == 'container'
        - nvidia_verify_cluster | default(true) | bool and nvidia_kubernetes_apply | default(true) | bool
