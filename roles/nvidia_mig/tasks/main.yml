---
- name: Make the MIG layout, now and at every boot
  gpunode.provision.mig: &nvidia_mig_arguments
    layout: "{{ nvidia_mig_layout }}"
    config: >-
      {{ lookup('gpunode.provision._text', lookup('gpunode.provision._located', nvidia_mig_config_file), yaml=true) | string
         if nvidia_mig_config_file else omit }}
    config_name: "{{ nvidia_mig_config_name or omit }}"
    take_over: "{{ nvidia_mig_take_over }}"
    allow_reboot: "{{ _gpu_may_reboot and not _gpu_rebooted | default(false) }}"
    allow_transient: "{{ gpu_allow_transient }}"
    allow_disruption: "{{ gpu_allow_disruption | bool or _gpu_drained | default(false) }}"
    after_drain: "{{ _gpu_drains_later | default(false) }}"
    after_switch: "{{ _gpu_switching | default(false) or _nvidia_vgpu_result.changes | default([]) | length > 0 }}"
  register: _nvidia_mig_result
  changed_when: _nvidia_mig_result is changed and not _gpu_looking | default(false)
  when: _gpu_wants_mig

- name: Finish across a reboot
  when: _nvidia_mig_result.reboot_required | default(false)
  block:
    - name: Reboot the node
      ansible.builtin.reboot:
        msg: Rebooting to change the MIG mode
        reboot_timeout: "{{ nvidia_driver_reboot_timeout | default(1800) }}"

    - name: Require that the reboot helped
      gpunode.provision.mig: *nvidia_mig_arguments
      vars:
        _gpu_rebooted: true
