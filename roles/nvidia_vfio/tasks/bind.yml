---
# Private.
- name: Bind the GPUs to VFIO, now and at every boot
  gpunode.provision.vfio:
  module_defaults:
    gpunode.provision.vfio: "{{ _nvidia_vfio_arguments }}"
  register: nvidia_vfio_result
