---
# Private. One call of the module. Leaves nvidia_mig_result on each host.
- name: Make the MIG layout, now and at every boot
  gpunode.provision.mig:
  module_defaults:
    gpunode.provision.mig: "{{ _nvidia_mig_arguments }}"
  register: nvidia_mig_result
