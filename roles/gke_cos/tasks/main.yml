---
- name: Require a pool
  ansible.builtin.assert:
    that: gke_cos_pool | length > 0
    fail_msg: Set gke_cos_pool to the name of the node pool.
    quiet: true

- name: Act once for the pool
  run_once: true # noqa: run-once[task]
  vars:
    _gke_cos_state: "{{ 'absent' if _gke_cos_uninstall else gke_cos_state }}"
  block:
    - name: Bring the pool to its state
      gpunode.provision.gke_cos_pool:
        kubeconfig: "{{ _gpu_kubeconfig or omit }}"
        context: "{{ gpu_kube_context or omit }}"
        kubectl: "{{ gpu_kubectl }}"
        helm: "{{ gpu_helm }}"
        image_mirrors: "{{ omit if gpu_image_mirrors is none else gpu_image_mirrors }}"
        pool: "{{ gke_cos_pool }}"
        state: "{{ _gke_cos_state }}"
        plugin: "{{ omit if gke_cos_plugin is none else gke_cos_plugin or 'auto' }}"
        driver: "{{ omit if gke_cos_driver is none else gke_cos_driver or 'auto' }}"
        driver_version: "{{ omit if gke_cos_driver_version is none else gke_cos_driver_version }}"
        images: "{{ omit if gke_cos_images is none else gke_cos_images }}"
        strategy: "{{ gpu_device_list_strategy }}"
        strict_allocation: "{{ omit if gpu_strict_allocation is none else gpu_strict_allocation }}"
        mig_strategy: "{{ gke_cos_mig_strategy }}"
        sharing: "{{ omit if gke_cos_sharing is none else gke_cos_sharing or 'none' }}"
        replicas: "{{ omit if gke_cos_replicas is none else gke_cos_replicas }}"
        rename_shared: "{{ omit if gke_cos_rename_shared is none else gke_cos_rename_shared }}"
        install: "{{ gke_cos_install }}"
        chart: >-
          {{ omit if gke_cos_chart is none else gke_cos_chart if _gpu_kube_host != 'localhost'
             else gke_cos_chart | gpunode.provision._controller_path(playbook_dir, if_present=true) }}
        chart_version: "{{ omit if gke_cos_chart_version is none else gke_cos_chart_version }}"
        release: "{{ gke_cos_release or omit }}"
        namespace: "{{ gke_cos_namespace or omit }}"
        helm_values: "{{ omit if gke_cos_values is none else gke_cos_values }}"
        take_over: "{{ omit if gke_cos_take_over is none else gke_cos_take_over }}"
        allow_empty: "{{ gke_cos_allow_empty }}"
        return_files: "{{ gke_cos_output_dir | length > 0 }}"
        allow_reboot: "{{ gpu_allow_reboot }}"
        allow_disruption: "{{ gpu_allow_disruption }}"
        timeout: "{{ gke_cos_timeout }}"
      delegate_to: "{{ _gpu_kube_host }}"
      vars:
        ansible_become: "{{ gpu_kube_become }}"
      register: gke_cos_result

    - name: Report on the pool
      when: _gke_cos_state == 'present'
      block:
        - name: Write the files
          ansible.builtin.include_role:
            name: gpunode.provision._common
            tasks_from: write_files
          vars:
            _common_folder: "{{ gke_cos_output_dir | gpunode.provision._controller_path(playbook_dir) }}"
            _common_files: "{{ gke_cos_result.files }}"
          when: gke_cos_output_dir | length > 0

        - name: Verify that a pod gets a GPU on every node
          gpunode.provision.gpu_cluster_verify:
            kubeconfig: "{{ _gpu_kubeconfig or omit }}"
            context: "{{ gpu_kube_context or omit }}"
            kubectl: "{{ gpu_kubectl }}"
            image: "{{ gke_cos_result.python_image }}"
            strict_allocation: "{{ gke_cos_result.strict_allocation }}"
            require_pods: "{{ gke_cos_result.plugin_changed }}"
            handler_device: "{{ gke_cos_result.first_device if _gke_cos_handler_alone else omit }}"
            # The pod that names a device needs a namespace that allows CAP_SYS_ADMIN.
            namespace: "{{ gke_cos_result.namespace if _gke_cos_handler_alone else omit }}"
            selector: cloud.google.com/gke-nodepool={{ gke_cos_pool }}
            timeout: "{{ gke_cos_timeout }}"
          delegate_to: "{{ _gpu_kube_host }}"
          vars:
            ansible_become: "{{ gpu_kube_become }}"
            _gke_cos_handler_alone: "{{ gke_cos_verify == 'auto' and not gke_cos_result.has_plugin }}"
          register: _gke_cos_verified
          when: gke_cos_verify == 'always' or (gke_cos_verify == 'auto' and gke_cos_result.nodes | length > 0)

        - name: Say how it stands
          ansible.builtin.debug:
            msg:
              - "{{ _gke_cos_verified.msg | default('Not verified with pods.') }}"
              - >-
                {{ 'The strategy is ' ~ gke_cos_result.strategy ~ '.' if gke_cos_result.has_plugin else
                   'No device plugin runs on the pool, so only the handler is proved. Set gke_cos_install, or gke_cos_output_dir for its values.' }}
              - "Another pool like this one: {{ gke_cos_result.gcloud }}"
