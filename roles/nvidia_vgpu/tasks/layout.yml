---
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

- name: Make the virtual functions and the vGPUs, now and at every boot
  gpunode.provision.vgpu: &nvidia_vgpu_arguments
    layout: "{{ nvidia_vgpu_layout }}"
    config: >-
      {{ lookup('gpunode.provision._text', lookup('gpunode.provision._located', nvidia_vgpu_config_file), yaml=true) | string
         if nvidia_vgpu_config_file else omit }}
    config_name: "{{ nvidia_vgpu_config_name or omit }}"
    take_over: "{{ nvidia_vgpu_take_over }}"
    kubevirt_spares: "{{ _nvidia_vgpu_spared | default(['*'] if nvidia_vgpu_kubevirt_has_gate | bool else omit) }}"
    allow_reboot: "{{ _gpu_may_reboot and not _gpu_rebooted | default(false) }}"
    allow_transient: "{{ gpu_allow_transient }}"
    allow_disruption: "{{ gpu_allow_disruption | bool or _gpu_drained | default(false) }}"
    after_drain: "{{ _gpu_drains_later | default(false) }}"
    after_switch: "{{ _gpu_switching | default(false) or _gpu_iommu_result.reboot_required | default(false) }}"
  register: _nvidia_vgpu_result
  changed_when: _nvidia_vgpu_result is changed and not _gpu_looking | default(false)

- name: Finish across a reboot
  when: _nvidia_vgpu_result.reboot_required | default(false)
  block:
    - name: Reboot the node
      ansible.builtin.reboot:
        msg: Rebooting to change the MIG mode
        reboot_timeout: "{{ nvidia_driver_reboot_timeout | default(1800) }}"

    - name: Require that the reboot helped
      gpunode.provision.vgpu: *nvidia_vgpu_arguments
      vars:
        _gpu_rebooted: true
