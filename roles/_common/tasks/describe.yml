---
# Leaves _gpu_kube_described on each host, and puts the host in its cluster's group.
- name: Describe the node
  gpunode.provision.kubernetes_node_info:
  register: _gpu_kube_described

- name: Group the nodes by cluster
  ansible.builtin.group_by:
    key: "{{ _gpu_kube_group }}"
  changed_when: false
