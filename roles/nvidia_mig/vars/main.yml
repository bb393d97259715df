---
_nvidia_mig_arguments:
  layout: "{{ nvidia_mig_layout }}"
  config: >-
    {{ lookup('gpunode.provision._text', lookup('gpunode.provision._file_path', nvidia_mig_config_file), yaml=true) | string
       if nvidia_mig_config_file else omit }}
  config_name: "{{ nvidia_mig_config_name or omit }}"
  take_over: "{{ nvidia_mig_take_over }}"
  allow_reboot: "{{ _gpu_may_reboot and not _gpu_rebooted }}"
  allow_transient: "{{ gpu_allow_transient }}"
  allow_disruption: "{{ gpu_allow_disruption | bool or _gpu_drain == 'done' }}"
  after_drain: "{{ _gpu_drain == 'planned' }}"
  after_switch: "{{ _gpu_switching or _gpu_vgpus_change }}"
