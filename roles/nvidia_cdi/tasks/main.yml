---
- name: Keep the CDI spec right, now and at every boot
  gpunode.provision._gpu_node:
  module_defaults:
    gpunode.provision._gpu_node: "{{ _nvidia_cdi_arguments }}"
  register: nvidia_cdi_result
