---
# Private. One call of the module. Leaves nvidia_driver_result on each host.
- name: Install, pin and load the driver
  gpunode.provision.gpu_driver:
  module_defaults:
    gpunode.provision.gpu_driver: "{{ _nvidia_driver_arguments }}"
  register: nvidia_driver_result
