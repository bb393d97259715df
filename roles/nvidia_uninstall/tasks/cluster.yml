---
# Private.
- name: Describe the node
  gpunode.provision.kubernetes_node_info:
  register: _nvidia_uninstall_described

- name: Note each node
  ansible.builtin.set_fact:
    _nvidia_uninstall_node:
      host: "{{ inventory_hostname }}"
      info: "{{ _nvidia_uninstall_described.node }}"
      name: "{{ gpu_kube_node_name }}"

- name: Begin a step that one host takes for its cluster
  ansible.builtin.import_role:
    name: gpunode.provision._common
    tasks_from: cluster_step

- name: Group the nodes by cluster
  ansible.builtin.group_by:
    key: "{{ _gpu_kube_group }}"
  changed_when: false

- name: Remove the labels, and with the last node the device plugin and the classes
  gpunode.provision._gpu_cluster:
    state: absent
    kubeconfig: "{{ _gpu_kubeconfig or omit }}"
    context: "{{ gpu_kube_context or omit }}"
    kubectl: "{{ gpu_kubectl }}"
    helm: "{{ gpu_helm }}"
    nodes: "{{ _gpu_kube_peers | map('extract', hostvars, '_nvidia_uninstall_node') | list }}"
    plugin: "{{ _gpu_plugin.name }}"
    release: "{{ _gpu_plugin.release }}"
    namespace: "{{ _gpu_plugin.namespace }}"
    allow_disruption: "{{ gpu_allow_disruption }}"
  delegate_to: "{{ _gpu_kube_host }}"
  vars:
    ansible_become: "{{ gpu_kube_become }}"
  register: _nvidia_uninstall_in_cluster
  any_errors_fatal: true
  when: _gpu_kube_leads
