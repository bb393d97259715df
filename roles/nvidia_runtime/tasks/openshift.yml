---
# An entry point that needs no node: run it on localhost.
- name: Render a MachineConfig
  ansible.builtin.import_tasks: snippet.yml
  vars:
    _nvidia_runtime_owner: openshift
    _nvidia_runtime_settings:
      spec_dirs: "{{ gpu_cdi_spec_dirs | default([], true) }}"
