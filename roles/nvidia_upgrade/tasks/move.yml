---
# Private. From a drained node to one that is verified under its new allocator, or after a failure under its old one.
- name: Hand the GPUs over
  gpunode.provision._gpu_move:
    phase: switch
    kubeconfig: "{{ _gpu_kubeconfig or omit }}"
    context: "{{ gpu_kube_context or omit }}"
    kubectl: "{{ gpu_kubectl }}"
    nodes: ["{{ _common_node }}"]
    allocator: "{{ _nvidia_upgrade_goes_to }}"
    turn: "{{ _nvidia_upgrade_begun.turn }}"
    timeout: "{{ nvidia_upgrade_drain_timeout }}"
  delegate_to: "{{ _gpu_kube_host }}"
  vars:
    ansible_become: "{{ gpu_kube_become }}"

- name: Verify the node
  ansible.builtin.include_role:
    name: gpunode.provision._common
    tasks_from: verify_drained
  vars:
    _common_outage: "{{ _nvidia_upgrade_outage }}"
    _nvidia_verify_plugin_changed: "{{ _nvidia_upgrade_failure is falsy }}"
