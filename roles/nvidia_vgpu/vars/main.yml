---
_nvidia_vgpu_is_guest: "{{ _gpu_wants_vgpu_guest and _gpu_workload | default(gpu_workload) != 'vm-vgpu' }}"
_nvidia_vgpu_refusals: >-
  {{ ['Set only one of nvidia_vgpu_guest_token and nvidia_vgpu_guest_token_file.']
     if nvidia_vgpu_guest_token and nvidia_vgpu_guest_token_file else [] }}

_nvidia_vgpu_manager_arguments:
  src: "{{ nvidia_vgpu_manager_src or omit }}"
  remote_src: "{{ nvidia_vgpu_manager_remote_src }}"
  checksum: "{{ nvidia_vgpu_manager_checksum }}"
  after_switch: "{{ _gpu_switching }}"
  proxy: "{{ _gpu_proxy or omit }}"
  no_proxy: "{{ _gpu_no_proxy }}"
  allow_reboot: "{{ _gpu_may_reboot }}"
  allow_disruption: "{{ gpu_allow_disruption }}"

_nvidia_vgpu_guest_arguments:
  src: "{{ nvidia_vgpu_guest_src or omit }}"
  remote_src: "{{ nvidia_vgpu_guest_remote_src }}"
  checksum: "{{ nvidia_vgpu_guest_checksum }}"
  token: >-
    {{ lookup('gpunode.provision._text', lookup('gpunode.provision._file_path', nvidia_vgpu_guest_token_file))
       if nvidia_vgpu_guest_token_file else nvidia_vgpu_guest_token or omit }}
  feature_type: "{{ nvidia_vgpu_guest_feature_type }}"
  gridd: "{{ nvidia_vgpu_guest_gridd }}"
  license_timeout: "{{ nvidia_vgpu_guest_license_timeout }}"
  proxy: "{{ _gpu_proxy or omit }}"
  no_proxy: "{{ _gpu_no_proxy }}"
  allow_reboot: "{{ _gpu_may_reboot }}"
  allow_disruption: "{{ gpu_allow_disruption }}"

_nvidia_vgpu_layout_arguments:
  layout: "{{ nvidia_vgpu_layout }}"
  config: >-
    {{ lookup('gpunode.provision._text', lookup('gpunode.provision._file_path', nvidia_vgpu_config_file), yaml=true) | string
       if nvidia_vgpu_config_file else omit }}
  config_name: "{{ nvidia_vgpu_config_name or omit }}"
  take_over: "{{ nvidia_vgpu_take_over }}"
  kubevirt_spares: "{{ _nvidia_vgpu_spared | default(['*'] if nvidia_vgpu_kubevirt_has_gate | bool else omit) }}"
  allow_reboot: "{{ _gpu_may_reboot and not _gpu_rebooted }}"
  allow_transient: "{{ gpu_allow_transient }}"
  allow_disruption: "{{ gpu_allow_disruption | bool or _gpu_drain == 'done' }}"
  after_drain: "{{ _gpu_drain == 'planned' }}"
  after_switch: "{{ _gpu_switching or _gpu_iommu_result.reboot_required | default(false) }}"
