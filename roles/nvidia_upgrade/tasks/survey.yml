---
# Private. Leaves in _nvidia_upgrade_moves_from the allocator that a node has to leave, and makes the cluster ready for that.
# In the preflight it changes nothing.
- name: Describe the node
  gpunode.provision.kubernetes_node_info:
  register: _nvidia_upgrade_described

- name: Note the node
  ansible.builtin.set_fact:
    _nvidia_upgrade_node:
      host: "{{ inventory_hostname }}"
      info: "{{ _nvidia_upgrade_described.node }}"
      name: "{{ gpu_kube_node_name }}"

- name: Begin a step that one host takes for its cluster
  ansible.builtin.import_role:
    name: gpunode.provision._common
    tasks_from: cluster_step

- name: Group the nodes by cluster and allocator
  ansible.builtin.group_by:
    key: "{{ _nvidia_upgrade_move_group }}"
  changed_when: false

- name: Note the host that asks for them
  ansible.builtin.set_fact:
    _nvidia_upgrade_surveyor: "{{ _nvidia_upgrade_move_peers[0] }}"

- name: Find the nodes that have to move, and the workloads that this would strand
  gpunode.provision._gpu_move:
    kubeconfig: "{{ _gpu_kubeconfig or omit }}"
    context: "{{ gpu_kube_context or omit }}"
    kubectl: "{{ gpu_kubectl }}"
    nodes: "{{ _nvidia_upgrade_move_peers | map('extract', hostvars, '_nvidia_upgrade_node') | list }}"
    allocator: "{{ _gpu_allocator }}"
    beside: "{{ _nvidia_upgrade_moving }}"
    apply: "{{ _gpu_changes_cluster }}"
    allow_disruption: "{{ gpu_allow_disruption }}"
  delegate_to: "{{ _gpu_kube_host }}"
  vars:
    ansible_become: "{{ gpu_kube_become }}"
  when: inventory_hostname == _nvidia_upgrade_surveyor
  # The next task fails for every host of this cluster, and for no other.
  failed_when: false
  register: _nvidia_upgrade_survey

- name: Refuse the move
  ansible.builtin.fail:
    msg: "{{ _nvidia_upgrade_found.msg | default('The cluster could not be asked.') }}"
  when: _nvidia_upgrade_found.moves is undefined

- name: Note whether the node moves
  ansible.builtin.set_fact:
    _nvidia_upgrade_moves_from: "{{ _nvidia_upgrade_found.moves[inventory_hostname] | default('') }}"
    _nvidia_upgrade_moving: "{{ _nvidia_upgrade_moving | union(_nvidia_upgrade_found.names) }}"

- name: Have the new allocator wait for the node's label
  ansible.builtin.include_role:
    name: gpunode.provision.nvidia_kubernetes
  vars:
    _nvidia_kubernetes_moving: true
  when: _nvidia_upgrade_moves
