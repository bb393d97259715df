---
# Private. Leaves _nvidia_vgpu_spared on each host that has a cluster.
- name: Ask which vGPUs the cluster's KubeVirt would leave alone
  gpunode.provision._gpu_kubevirt_info:
    kubeconfig: "{{ _gpu_kubeconfig or omit }}"
    context: "{{ gpu_kube_context or omit }}"
    kubectl: "{{ gpu_kubectl }}"
  delegate_to: "{{ _gpu_kube_host }}"
  vars:
    ansible_become: "{{ gpu_kube_become }}"
  register: _nvidia_vgpu_kubevirt
  when:
    - _gpu_has_cluster
    # The API server may be away while nodes reboot, so the first answer serves the whole run.
    - _nvidia_vgpu_spared is not defined

- name: Note the answer
  ansible.builtin.set_fact:
    _nvidia_vgpu_spared: "{{ _nvidia_vgpu_kubevirt.spared }}"
  when: _nvidia_vgpu_kubevirt.spared is defined
