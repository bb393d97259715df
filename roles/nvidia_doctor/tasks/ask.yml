---
# Private. Leaves the cluster's answer on the hosts in _nvidia_doctor_about in _nvidia_doctor_asked.
- name: Ask the cluster
  gpunode.provision._gpu_cluster_doctor:
    kubeconfig: "{{ _gpu_kubeconfig or omit }}"
    context: "{{ gpu_kube_context or omit }}"
    kubectl: "{{ gpu_kubectl }}"
    nodes: "{{ _nvidia_doctor_about | map('extract', hostvars, '_nvidia_doctor_node') | list }}"
  delegate_to: "{{ _gpu_kube_host }}"
  vars:
    ansible_become: "{{ gpu_kube_become }}"
  register: _nvidia_doctor_asked
  ignore_unreachable: true
  ignore_errors: true
