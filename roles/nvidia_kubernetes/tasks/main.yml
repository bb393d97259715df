---
- name: Require a cluster or a folder
  ansible.builtin.assert:
    that: _gpu_changes_cluster or nvidia_kubernetes_output_dir | length > 0
    fail_msg: >-
      There is nothing to do. Name a cluster with gpu_kubeconfig, gpu_kube_context or gpu_kube_host,
      or set nvidia_kubernetes_output_dir to only write the manifests.
    quiet: true

- name: Describe the node
  gpunode.provision.kubernetes_node_info:
  register: _nvidia_kubernetes_described

- name: Note what each node asks for
  ansible.builtin.set_fact:
    _nvidia_kubernetes_strategy: "{{ gpu_device_list_strategy }}"
    _nvidia_kubernetes_asks_dra: "{{ nvidia_kubernetes_plugin == 'dra' }}"
    _nvidia_kubernetes_node:
      host: "{{ inventory_hostname }}"
      info: "{{ _nvidia_kubernetes_described.node }}"
      name: "{{ gpu_kube_node_name }}"
      labels: "{{ nvidia_kubernetes_labels }}"
      taints: "{{ nvidia_kubernetes_taints }}"
      # In a check the roles before this one have changed nothing, so what they would leave is judged instead.
      planned:
        mig: "{{ _gpu_planned_mig }}"
        strict: "{{ _nvidia_kubernetes_strict_planned }}"
        toolkit_version: "{{ _gpu_planned_toolkit | string }}"
        driver_version: "{{ _gpu_planned_steps.driver.version | default('', true) | string }}"
        imex: "{{ _gpu_planned_imex }}"

- name: Begin a step that one host takes for its cluster
  ansible.builtin.import_role:
    name: gpunode.provision._common
    tasks_from: cluster_step

- name: Group the nodes by cluster
  ansible.builtin.group_by:
    key: "{{ _gpu_kube_group }}"
  changed_when: false

- name: Act for the whole cluster
  when: _gpu_kube_leads
  any_errors_fatal: true
  block:
    - name: Require one strategy in the cluster
      ansible.builtin.assert:
        that: _nvidia_kubernetes_strategies | length == 1
        fail_msg: >-
          One device plugin serves all nodes, and their gpu_device_list_strategy differs:
          {{ _nvidia_kubernetes_strategies | join(', ') }}.
        quiet: true
      vars:
        _nvidia_kubernetes_strategies: "{{ _gpu_kube_peers | map('extract', hostvars, '_nvidia_kubernetes_strategy') | unique }}"

    - name: Require that all hosts or none ask for DRA
      ansible.builtin.assert:
        that: _gpu_kube_peers | map('extract', hostvars, '_nvidia_kubernetes_asks_dra') | unique | length == 1
        fail_msg: >-
          nvidia_kubernetes_plugin is dra for only some hosts of this cluster, and a run has the settings of one chart.
          Run each group by itself with --limit, or leave the variable unset, which keeps what each node has.
        quiet: true

    - name: Set up the cluster
      gpunode.provision._gpu_cluster:
        kubeconfig: "{{ _gpu_kubeconfig or omit }}"
        context: "{{ gpu_kube_context or omit }}"
        kubectl: "{{ gpu_kubectl }}"
        helm: "{{ gpu_helm }}"
        image_mirrors: "{{ omit if gpu_image_mirrors is none else gpu_image_mirrors }}"
        nodes: "{{ _gpu_kube_peers | map('extract', hostvars, '_nvidia_kubernetes_node') | list }}"
        apply: "{{ _gpu_changes_cluster }}"
        plugin: "{{ omit if nvidia_kubernetes_plugin is none else nvidia_kubernetes_plugin or 'nvidia' }}"
        moving: "{{ _nvidia_kubernetes_moving }}"
        strategy: "{{ gpu_device_list_strategy }}"
        strict_allocation: "{{ omit if gpu_strict_allocation is none else gpu_strict_allocation }}"
        mig_strategy: "{{ nvidia_kubernetes_mig_strategy }}"
        sharing: "{{ omit if nvidia_kubernetes_sharing is none else nvidia_kubernetes_sharing or 'none' }}"
        replicas: "{{ omit if nvidia_kubernetes_replicas is none else nvidia_kubernetes_replicas }}"
        rename_shared: "{{ omit if nvidia_kubernetes_rename_shared is none else nvidia_kubernetes_rename_shared }}"
        discover_labels: "{{ omit if nvidia_kubernetes_discover_labels is none else nvidia_kubernetes_discover_labels }}"
        # A cluster's labels tell which of its nodes are for virtual machines. Without one, the inventory does.
        vm_nodes: "{{ not _gpu_changes_cluster and _nvidia_kubernetes_vm_hosts is truthy }}"
        install: "{{ nvidia_kubernetes_install }}"
        chart: >-
          {{ omit if nvidia_kubernetes_chart is none else nvidia_kubernetes_chart if _gpu_kube_host != 'localhost'
             else nvidia_kubernetes_chart | gpunode.provision._controller_path(playbook_dir, if_present=true) }}
        chart_version: "{{ omit if nvidia_kubernetes_chart_version is none else nvidia_kubernetes_chart_version }}"
        release: "{{ nvidia_kubernetes_release or omit }}"
        namespace: "{{ nvidia_kubernetes_namespace or omit }}"
        helm_values: "{{ omit if nvidia_kubernetes_values is none else nvidia_kubernetes_values }}"
        take_over: "{{ nvidia_kubernetes_take_over }}"
        allow_disruption: "{{ gpu_allow_disruption }}"
      delegate_to: "{{ _gpu_kube_host }}"
      vars:
        ansible_become: "{{ gpu_kube_become }}"
        _nvidia_kubernetes_vm_hosts: "{{ groups.all | gpunode.provision._hosts_with(hostvars, 'gpu_workload', '_gpu_workload', prefix='vm-') }}"
      register: nvidia_kubernetes_result

    - name: Write the files
      ansible.builtin.include_role:
        name: gpunode.provision._common
        tasks_from: write_files
      vars:
        _common_folder: "{{ nvidia_kubernetes_output_dir | gpunode.provision._controller_path(playbook_dir) }}"
        _common_files: "{{ nvidia_kubernetes_result.files }}"
      when: nvidia_kubernetes_output_dir | length > 0 and not _gpu_preflight

    - name: Say how pods get their GPU
      ansible.builtin.debug:
        msg: >-
          The strategy is {{ nvidia_kubernetes_result.strategy or 'DRA, with a claim for each GPU' }}, and GPU pods need
          {{ 'runtimeClassName: ' ~ nvidia_kubernetes_result.runtime_class if nvidia_kubernetes_result.runtime_class else 'no runtime class' }}.
          {{ 'As the nodes are now: ' ~ nvidia_kubernetes_result.unready | join(' ') if nvidia_kubernetes_result.unready else '' }}
      when: not _gpu_preflight and not _nvidia_kubernetes_moving

- name: Prepare the node for the DRA driver
  ansible.builtin.import_tasks: dra_link.yml
