---
# Private.
- name: Repeat the preflight, since work may have started
  gpunode.provision._gpu_uninstall:
    layers: "{{ _nvidia_uninstall_layers }}"
    allow_disruption: "{{ gpu_allow_disruption }}"
  check_mode: true
  changed_when: false
  when: not ansible_check_mode

- name: Take the handlers out of the runtimes
  ansible.builtin.import_tasks: runtimes.yml
  when: "'runtimes' in _nvidia_uninstall_layers"

- name: Remove the spec, the partitions, the toolkit and the driver
  gpunode.provision._gpu_uninstall:
    layers: "{{ _nvidia_uninstall_layers }}"
    allow_disruption: "{{ gpu_allow_disruption }}"
    after_cluster: "{{ _nvidia_uninstall_cluster }}"
