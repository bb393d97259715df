---
# Private. Follows the cluster's step, which refuses first and tells which nodes are for DRA. A move switches the label later.
- name: Let the DRA driver find the libraries
  gpunode.provision._gpu_dra_link:
    driver_root: "{{ _nvidia_kubernetes_described.node.driver_root }}"
  vars:
    _nvidia_kubernetes_cluster: "{{ hostvars[_gpu_kube_peers[0]].nvidia_kubernetes_result }}"
  register: _nvidia_kubernetes_link
  when:
    - _nvidia_kubernetes_described.node.dra_link.due and not _gpu_preflight
    - _nvidia_kubernetes_cluster.node_names[inventory_hostname] | default('') in _nvidia_kubernetes_cluster.dra_nodes
