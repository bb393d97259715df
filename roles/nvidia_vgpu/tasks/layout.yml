---
- name: Make the virtual functions and the vGPUs, now and at every boot
  gpunode.provision.vgpu: &nvidia_vgpu_arguments
    layout: "{{ nvidia_vgpu_layout }}"
    config: >-
      {{ lookup('gpunode.provision._text', lookup('gpunode.provision._located', nvidia_vgpu_config_file), yaml=true) | string
         if nvidia_vgpu_config_file else omit }}
    config_name: "{{ nvidia_vgpu_config_name or omit }}"
    take_over: "{{ nvidia_vgpu_take_over }}"
    allow_reboot: "{{ _gpu_may_reboot and not _gpu_rebooted | default(false) }}"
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
