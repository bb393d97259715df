---
# An entry point that needs no node: run it on localhost.
- name: Require a folder
  ansible.builtin.assert:
    that: nvidia_consumers_output_dir | length > 0
    fail_msg: Set nvidia_consumers_output_dir to the folder for the files.
    quiet: true

- name: Write the layout as the GPU Operator's settings
  gpunode.provision._gpu_openshift:
    output_dir: "{{ _nvidia_consumers_folder }}"
    workload: "{{ gpu_workload }}"
    vgpu_layout: "{{ nvidia_vgpu_layout | default(omit) }}"
    vgpu_config: >-
      {{ lookup('gpunode.provision._text', lookup('gpunode.provision._located', _nvidia_consumers_vgpu_file), yaml=true) | string
         if _nvidia_consumers_vgpu_file else '' }}
    vgpu_config_name: "{{ nvidia_vgpu_config_name | default(omit) }}"
    mig_layout: "{{ nvidia_mig_layout | default(omit) }}"
    mig_config: >-
      {{ lookup('gpunode.provision._text', lookup('gpunode.provision._located', _nvidia_consumers_mig_file), yaml=true) | string
         if _nvidia_consumers_mig_file else '' }}
    mig_config_name: "{{ nvidia_mig_config_name | default(omit) }}"
    vfio_gpus: "{{ nvidia_vfio_gpus | default(omit) }}"
    nodes: "{{ nvidia_consumers_openshift_nodes }}"
    pool: "{{ nvidia_consumers_openshift_pool }}"
    namespace: "{{ nvidia_consumers_openshift_namespace }}"
    vgpu_manager_image: "{{ nvidia_consumers_openshift_vgpu_manager_image }}"
    resource_names: "{{ nvidia_consumers_resource_names }}"
  delegate_to: localhost
  vars:
    ansible_become: false
    _nvidia_consumers_vgpu_file: "{{ nvidia_vgpu_config_file | default('', true) }}"
    _nvidia_consumers_mig_file: "{{ nvidia_mig_config_file | default('', true) }}"
  register: _nvidia_consumers_result

- name: Say what was written
  ansible.builtin.debug:
    msg: "{{ _nvidia_consumers_result.files }}"
