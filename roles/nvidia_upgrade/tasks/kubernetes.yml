---
# Private. Brings the node to _nvidia_upgrade_state in its cluster.
- name: Describe the node
  gpunode.provision.kubernetes_node_info:
  register: _nvidia_upgrade_described

- name: Note the node
  ansible.builtin.set_fact:
    _nvidia_upgrade_node:
      host: "{{ inventory_hostname }}"
      info: "{{ _nvidia_upgrade_described.node }}"
      name: "{{ gpu_kube_node_name or _nvidia_upgrade_in_cluster.name | default('') }}"

- name: In Kubernetes, have the node {{ _nvidia_upgrade_state }}
  gpunode.provision.gpu_drain:
    kubeconfig: "{{ _gpu_kubeconfig or omit }}"
    context: "{{ gpu_kube_context or omit }}"
    kubectl: "{{ gpu_kubectl }}"
    node: "{{ _nvidia_upgrade_node }}"
    state: "{{ _nvidia_upgrade_state }}"
    turn: "{{ _nvidia_upgrade_begun.turn | default(omit) }}"
    timeout: "{{ nvidia_upgrade_drain_timeout }}"
    options: "{{ nvidia_upgrade_drain_options }}"
    stop_vms: "{{ nvidia_upgrade_stop_vms }}"
    pods: "{{ _nvidia_upgrade_answer.pods | default([]) }}"
    same_layout: >-
      {{ _nvidia_upgrade_failure | default('') is truthy
         or not (_nvidia_upgrade_begun.repartitions | default(false) or _gpu_repartitioned) }}
  delegate_to: "{{ _gpu_kube_host }}"
  vars:
    ansible_become: "{{ gpu_kube_become }}"
  register: _nvidia_upgrade_in_cluster

- name: Note whether pods are left
  ansible.builtin.set_fact:
    _nvidia_upgrade_deferred: "{{ _nvidia_upgrade_in_cluster.msg if _nvidia_upgrade_in_cluster.deferred else '' }}"
  when: _nvidia_upgrade_state == 'drained'
