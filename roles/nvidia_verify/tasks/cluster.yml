---
- name: Describe the nodes
  ansible.builtin.import_role:
    name: gpunode.provision._common
    tasks_from: describe

- name: Note each node's name
  ansible.builtin.set_fact:
    _nvidia_verify_node:
      host: "{{ inventory_hostname }}"
      info: "{{ _gpu_kube_described.node }}"
      name: "{{ gpu_kube_node_name }}"

- name: Act for the whole cluster
  ansible.builtin.import_tasks: pods.yml
  vars:
    _nvidia_verify_nodes: "{{ _gpu_kube_peers | map('extract', hostvars, '_nvidia_verify_node') | list }}"
    _nvidia_verify_only_these: false
  when: _gpu_kube_leads
