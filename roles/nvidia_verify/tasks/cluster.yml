---
- name: Describe the node
  gpunode.provision.kubernetes_node_info:
  register: _nvidia_verify_described

- name: Note each node's name  # noqa: var-naming[no-role-prefix]
  ansible.builtin.set_fact:
    _gpu_kube_step: verify
    _nvidia_verify_node:
      host: "{{ inventory_hostname }}"
      info: "{{ _nvidia_verify_described.node }}"
      name: "{{ gpu_kube_node_name }}"

- name: Group the nodes by cluster
  ansible.builtin.group_by:
    key: "{{ _gpu_kube_group }}"
  changed_when: false

- name: Act for the whole cluster
  ansible.builtin.import_tasks: pods.yml
  vars:
    _nvidia_verify_nodes: "{{ _gpu_kube_peers | map('extract', hostvars, '_nvidia_verify_node') | list }}"
    _nvidia_verify_only_these: false
  when: _gpu_kube_leads
