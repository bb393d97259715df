---
# Private. One call of the module. Leaves _nvidia_vgpu_result on each host.
- name: Make the virtual functions and the vGPUs, now and at every boot
  gpunode.provision.vgpu:
    layout: "{{ nvidia_vgpu_layout }}"
    config: >-
      {{ lookup('gpunode.provision._text', lookup('gpunode.provision._file_path', nvidia_vgpu_config_file), yaml=true) | string
         if nvidia_vgpu_config_file else omit }}
    config_name: "{{ nvidia_vgpu_config_name or omit }}"
    take_over: "{{ nvidia_vgpu_take_over }}"
    kubevirt_spares: "{{ _nvidia_vgpu_spared | default(['*'] if nvidia_vgpu_kubevirt_has_gate | bool else omit) }}"
    allow_reboot: "{{ _gpu_may_reboot and not _common_rebooted }}"
    allow_transient: "{{ gpu_allow_transient }}"
    allow_disruption: "{{ gpu_allow_disruption | bool or _gpu_drain == 'done' }}"
    after_drain: "{{ _gpu_drain == 'planned' }}"
    after_switch: "{{ _gpu_switching or _gpu_iommu_result.reboot_required | default(false) }}"
  register: _nvidia_vgpu_call

- name: Keep the result that tells what changed
  ansible.builtin.set_fact:
    _nvidia_vgpu_result: "{{ _nvidia_vgpu_call }}"
  when: not _common_rebooted
