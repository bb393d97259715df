---
# Private. Refuses what cannot go before anything changes.
- name: Check what the node has
  gpunode.provision._gpu_uninstall:
    layers: "{{ _nvidia_uninstall_layers }}"
    allow_disruption: "{{ gpu_allow_disruption }}"
    after_cluster: "{{ _nvidia_uninstall_cluster }}"
  check_mode: true
  changed_when: false
  register: _nvidia_uninstall_seen

- name: Check that the runtimes can be changed
  when: "'runtimes' in _nvidia_uninstall_layers and not ansible_check_mode"
  check_mode: true
  vars:
    _gpu_preflight: true
  block:
    - name: Check the runtimes
      ansible.builtin.import_tasks: runtimes.yml
