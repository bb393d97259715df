---
# Private.
- name: Repeat the preflight, since work may have started
  gpunode.provision._gpu_uninstall:
    layers: "{{ _nvidia_uninstall_layers }}"
    allow_disruption: "{{ gpu_allow_disruption }}"
  check_mode: true
  changed_when: false
  when: not ansible_check_mode

- name: Say what comes next
  gpunode.provision._say:
    lines: "{{ {inventory_hostname: {'uninstall': _nvidia_uninstall_seen.changes}} | gpunode.provision._plan_lines }}"
  when: _nvidia_uninstall_seen.changes is truthy and not ansible_check_mode

- name: Take the handlers out of the runtimes
  ansible.builtin.import_tasks: runtimes.yml
  when: "'runtimes' in _nvidia_uninstall_layers"

- name: Remove the spec, the partitions, the toolkit and the driver
  gpunode.provision._gpu_uninstall:
    layers: "{{ _nvidia_uninstall_layers }}"
    allow_disruption: "{{ gpu_allow_disruption }}"
    after_cluster: "{{ _nvidia_uninstall_cluster }}"
  register: _nvidia_uninstall_of_layers

- name: Note the role's result
  ansible.builtin.set_fact:
    nvidia_uninstall_result: >-
      {{ [_nvidia_uninstall_of_containerd, _nvidia_uninstall_of_k3s, _nvidia_uninstall_of_crio, _nvidia_uninstall_of_docker,
          _nvidia_uninstall_of_layers] | gpunode.provision._joined_results }}
