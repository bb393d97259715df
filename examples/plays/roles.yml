---
# The usual roles in the order of gpunode.provision.site, for a play of your own.
# Unlike site, this does not check every role before the first change, and `serial` is all the rolling that it has.
- name: Provision GPU nodes, and restart slurmd where the driver changed
  hosts: gpu_nodes
  become: true
  gather_facts: false
  serial: [1, 25%]
  any_errors_fatal: true
  roles:
    - gpunode.provision.nvidia_driver
    - gpunode.provision.nvidia_toolkit
    - gpunode.provision.nvidia_mig  # It does nothing without a layout.
    - gpunode.provision.nvidia_cdi
    - gpunode.provision.nvidia_runtime
    - gpunode.provision.nvidia_verify
  tasks:
    - name: Say which driver the node has
      ansible.builtin.debug:
        msg: Driver {{ nvidia_driver_result.version | default('of another owner') }}, {{ nvidia_driver_result.changes | length }} changes
  handlers:
    # A node whose slurmd is stopped, or that has none, is left as it is.
    - name: Restart slurmd
      ansible.builtin.command: systemctl try-restart slurmd.service  # noqa: command-instead-of-module
      register: slurmd
      changed_when: slurmd.rc == 0
      failed_when: slurmd.rc not in [0, 5]
      listen: nvidia_driver_changed
