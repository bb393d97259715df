---
# Private. One call of the module.
- name: Install or adopt the vGPU manager
  gpunode.provision.vgpu_manager:
    src: "{{ nvidia_vgpu_manager_src or omit }}"
    remote_src: "{{ nvidia_vgpu_manager_remote_src }}"
    checksum: "{{ nvidia_vgpu_manager_checksum }}"
    after_switch: "{{ _gpu_switching }}"
    proxy: "{{ _gpu_proxy or omit }}"
    no_proxy: "{{ _gpu_no_proxy }}"
    allow_reboot: "{{ _gpu_may_reboot }}"
    allow_disruption: "{{ gpu_allow_disruption }}"
  register: _nvidia_vgpu_manager_result
