---
# Private. Leaves the reason in _nvidia_upgrade_deferred if work is left on the node.
- name: Drain the node in Kubernetes
  ansible.builtin.include_tasks: kubernetes.yml
  vars:
    _nvidia_upgrade_state: drained
  when: "'kubernetes' in _nvidia_upgrade_begun.drains"

- name: Drain the node in Slurm
  ansible.builtin.include_tasks: slurm.yml
  vars:
    _nvidia_upgrade_state: drained
  when: "'slurm' in _nvidia_upgrade_begun.drains and _nvidia_upgrade_deferred is falsy"

- name: Refuse to defer a node that is halfway
  ansible.builtin.fail:
    msg: "{{ _nvidia_upgrade_deferred }}"
  when: _nvidia_upgrade_deferred is truthy and _nvidia_upgrade_stage != 'prepared'

- name: Run the drain tasks
  ansible.builtin.include_tasks: "{{ lookup('gpunode.provision._file_path', nvidia_upgrade_drain_tasks) }}"
  when: nvidia_upgrade_drain_tasks is truthy and _nvidia_upgrade_deferred is falsy
