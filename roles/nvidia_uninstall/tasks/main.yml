---
- name: Run the preflight
  ansible.builtin.import_tasks: preflight.yml

- name: Take the node out of the cluster's set-up
  ansible.builtin.include_tasks: cluster.yml
  when: _nvidia_uninstall_cluster

- name: Remove the node's layers
  ansible.builtin.import_tasks: node.yml
