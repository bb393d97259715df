---
# Private. Leaves _nvidia_doctor_cluster on each host.
- name: Describe the node
  gpunode.provision.kubernetes_node_info:
    timeout: "{{ nvidia_doctor_timeout }}"
  register: _nvidia_doctor_described
  ignore_unreachable: true
  ignore_errors: true

- name: Note each node's name  # noqa: var-naming[no-role-prefix]
  ansible.builtin.set_fact:
    _gpu_kube_step: doctor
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

- name: Ask the cluster about all of its nodes
  ansible.builtin.import_tasks: ask.yml
  vars:
    _nvidia_doctor_about: "{{ _gpu_kube_peers }}"
  when: _gpu_kube_leads

- name: Take the node's part of the answer
  ansible.builtin.import_tasks: answer.yml
  vars:
    _nvidia_doctor_answer: >-
      {{ hostvars[_gpu_kube_peers[0]]._nvidia_doctor_asked | default({}) if _nvidia_doctor_described.node is defined else _nvidia_doctor_described }}

# Under the strategies free and host_pinned, the first host may have asked before this one was ready, or not yet.
- name: Ask about a node that the answer leaves out
  ansible.builtin.include_tasks: ask_alone.yml
  when: _nvidia_doctor_described.node is defined and not _nvidia_doctor_answered
