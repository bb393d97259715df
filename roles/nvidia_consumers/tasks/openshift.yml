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
    vgpu_layout: "{{ _gpu_layouts.vgpu_layout }}"
    vgpu_config: >-
      {{ lookup('gpunode.provision._text', lookup('gpunode.provision._file_path', _gpu_layouts.vgpu_file), yaml=true) | string
         if _gpu_layouts.vgpu_file else '' }}
    vgpu_config_name: "{{ _gpu_layouts.vgpu_config_name }}"
    mig_layout: "{{ _gpu_layouts.mig_layout }}"
    mig_config: >-
      {{ lookup('gpunode.provision._text', lookup('gpunode.provision._file_path', _gpu_layouts.mig_file), yaml=true) | string
         if _gpu_layouts.mig_file else '' }}
    mig_config_name: "{{ _gpu_layouts.mig_config_name }}"
    vfio_gpus: "{{ _gpu_layouts.vfio_gpus }}"
    nodes: "{{ nvidia_consumers_openshift_nodes }}"
    pool: "{{ nvidia_consumers_openshift_pool }}"
    namespace: "{{ nvidia_consumers_openshift_namespace }}"
    vgpu_manager_image: "{{ nvidia_consumers_openshift_vgpu_manager_image }}"
    resource_names: "{{ nvidia_consumers_resource_names }}"
  delegate_to: localhost
  vars:
    ansible_become: false
  register: nvidia_consumers_result

- name: Say what was written
  ansible.builtin.debug:
    msg: "{{ nvidia_consumers_result.files }}"
