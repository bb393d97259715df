---
- name: Describe the node
  gpunode.provision.kubernetes_node_info:
  register: _nvidia_verify_described

- name: Note each node's name
  ansible.builtin.set_fact:
    _nvidia_verify_node:
      host: "{{ inventory_hostname }}"
      info: "{{ _nvidia_verify_described.node }}"
      name: "{{ gpu_kube_node_name }}"

- name: Begin a step that one host takes for its cluster
  ansible.builtin.import_role:
    name: gpunode.provision._common
    tasks_from: cluster_step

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
  ignore_errors: true  # noqa: ignore-errors

- name: Take the node's part of the result
  ansible.builtin.set_fact:
    _nvidia_verify_own_pods: >-
      {{ hostvars[_gpu_kube_peers[0]]._nvidia_verify_cluster_result | gpunode.provision._own_pods(inventory_hostname, _gpu_kube_leads) }}

- name: Require that the node's pods got their GPUs
  ansible.builtin.fail:
    msg: "{{ _nvidia_verify_own_pods.msg }}"
  when: _nvidia_verify_own_pods.failed
