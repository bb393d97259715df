---
- name: Verify the node
  ansible.builtin.import_tasks: node.yml

- name: Say what was verified
  ansible.builtin.debug:
    msg: "{{ nvidia_verify_result.msg }}"

- name: Verify the cluster
  ansible.builtin.include_tasks: cluster.yml
  when:
    - _gpu_has_cluster and nvidia_verify_cluster | bool
    - not _nvidia_verify_node_only
    - nvidia_verify_result.path | default('') != 'vfio'
