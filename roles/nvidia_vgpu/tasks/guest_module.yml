---
# Private. One call of the module.
- name: Install or adopt the guest driver
  gpunode.provision.vgpu_guest:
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
  register: _nvidia_vgpu_guest_result
