---
# Private. Leaves _nvidia_doctor_cluster on each host.
- name: Describe the node
  gpunode.provision.kubernetes_node_info:
    timeout: "{{ nvidia_doctor_timeout }}"
  register: _nvidia_doctor_described
  ignore_unreachable: true
  ignore_errors: true

- name: Note each node's name
  ansible.builtin.set_fact:
    _nvidia_doctor_node:
      host: "{{ inventory_hostname }}"
      info: "{{ _nvidia_doctor_described.node }}"
      name: "{{ gpu_kube_node_name }}"
  when: _nvidia_doctor_described.node is defined

- name: Group the nodes by cluster
  ansible.builtin.group_by:
    key: "{{ _gpu_kube_group }}"
  changed_when: false
  when: _nvidia_doctor_described.node is defined

- name: Ask the cluster
  gpunode.provision.gpu_cluster_doctor:
    kubeconfig: "{{ _gpu_kubeconfig or omit }}"
    context: "{{ gpu_kube_context or omit }}"
    kubectl: "{{ gpu_kubectl }}"
    nodes: "{{ _gpu_kube_peers | map('extract', hostvars, '_nvidia_doctor_node') | list }}"
  delegate_to: "{{ _gpu_kube_host }}"
  vars:
    ansible_become: "{{ gpu_kube_become }}"
  register: _nvidia_doctor_asked
  ignore_unreachable: true
  ignore_errors: true
  when: _gpu_kube_leads

- name: Note what the cluster said of the node
  ansible.builtin.set_fact:
    _nvidia_doctor_cluster: "{{ _nvidia_doctor_answer.hosts[inventory_hostname] | default(_nvidia_doctor_unanswered) }}"
  vars:
    _nvidia_doctor_answer: >-
      {{ hostvars[_gpu_kube_peers[0]]._nvidia_doctor_asked if _nvidia_doctor_described.node is defined else _nvidia_doctor_described }}
    _nvidia_doctor_unanswered:
      unchecked:
        - check: cluster
          reason: "{{ _nvidia_doctor_answer.msg | default('There was no answer.') }}"
