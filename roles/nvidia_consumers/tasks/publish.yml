---
# Private. The part that needs no node.
- name: Note what each node has
  ansible.builtin.set_fact:
    _nvidia_consumers_node:
      host: "{{ inventory_hostname }}"
      info: "{{ _nvidia_consumers_info.node }}"
      gpus: "{{ _nvidia_consumers_gpus.node }}"
      name: "{{ gpu_kube_node_name }}"
      workload: "{{ _gpu_workload | default('auto') }}"
      slurm_name: "{{ nvidia_consumers_slurm_node_name }}"

- name: Begin a step that one host takes for its cluster
  ansible.builtin.import_role:
    name: gpunode.provision._common
    tasks_from: cluster_step

- name: Group the nodes by cluster and folder
  ansible.builtin.group_by:
    key: "{{ _nvidia_consumers_group }}"
  changed_when: false

- name: Act for the whole group
  when: _nvidia_consumers_peers[:1] == [inventory_hostname]
  any_errors_fatal: true
  block:
    - name: Label the nodes with their workload
      gpunode.provision._gpu_cluster_workloads:
        kubeconfig: "{{ _gpu_kubeconfig or omit }}"
        context: "{{ gpu_kube_context or omit }}"
        kubectl: "{{ gpu_kubectl }}"
        nodes: "{{ _nvidia_consumers_nodes }}"
        device_plugin: "{{ nvidia_consumers_device_plugin or omit }}"
        allow_disruption: "{{ gpu_allow_disruption }}"
      delegate_to: "{{ _gpu_kube_host }}"
      vars:
        ansible_become: "{{ gpu_kube_become }}"
      register: _nvidia_consumers_cluster
      when: _nvidia_consumers_applies

    - name: Write the files on the controller
      gpunode.provision._gpu_consumers:
        output_dir: "{{ _nvidia_consumers_folder }}"
        nodes: "{{ _nvidia_consumers_nodes }}"
        cluster: "{{ _nvidia_consumers_cluster.cluster | default(omit) }}"
        device_plugin: "{{ nvidia_consumers_device_plugin or omit }}"
        resource_names: "{{ nvidia_consumers_resource_names }}"
      delegate_to: localhost
      vars:
        ansible_become: false
      register: _nvidia_consumers_written
      when: nvidia_consumers_output_dir | length > 0

- name: Note the role's result
  ansible.builtin.set_fact:
    nvidia_consumers_result: "{{ [_nvidia_consumers_cluster, _nvidia_consumers_written] | gpunode.provision._joined_results }}"
