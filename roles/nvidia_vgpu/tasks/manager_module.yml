---
# Private. One call of the module, for driver_file.yml.
- name: Install or adopt the vGPU manager
  gpunode.provision.vgpu_manager:
    src: "{{ omit if _gpu_file_upload else _gpu_file_src }}"
    upload: "{{ _gpu_file_upload }}"
    preview: "{{ _gpu_file_preview | default(omit) }}"
    checksum: "{{ nvidia_vgpu_manager_checksum }}"
    after_switch: "{{ _gpu_switching }}"
    proxy: "{{ _gpu_proxy or omit }}"
    no_proxy: "{{ _gpu_no_proxy }}"
    allow_reboot: "{{ _gpu_file_may_reboot }}"
    allow_disruption: "{{ gpu_allow_disruption }}"
  register: _nvidia_vgpu_manager_result
  changed_when: _gpu_file_counts
