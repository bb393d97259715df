---
- name: Require a pool
  ansible.builtin.assert:
    that: gke_cos_pool | length > 0
    fail_msg: Set gke_cos_pool to the name of the node pool.
    quiet: true

- name: Act once for the pool
  run_once: true # noqa: run-once[task]
  vars:
    _gke_cos_state: "{{ 'absent' if _gke_cos_uninstall | default(false) else gke_cos_state }}"
  block:
    - name: Bring the pool to its state
      gpunode.provision.gke_cos_pool:
        kubeconfig: "{{ _gpu_kubeconfig or omit }}"
        context: "{{ gpu_kube_context or omit }}"
        kubectl: "{{ gpu_kubectl }}"
        helm: "{{ gpu_helm }}"
        image_mirrors: "{{ gpu_image_mirrors }}"
        pool: "{{ gke_cos_pool }}"
        state: "{{ _gke_cos_state }}"
        plugin: "{{ gke_cos_plugin }}"
        driver: "{{ gke_cos_driver }}"
        driver_version: "{{ gke_cos_driver_version or omit }}"
        images: "{{ gke_cos_images }}"
        strategy: "{{ gpu_device_list_strategy }}"
        strict_allocation: "{{ omit if gpu_strict_allocation is none else gpu_strict_allocation }}"
        mig_strategy: "{{ gke_cos_mig_strategy }}"
        sharing: "{{ gke_cos_sharing }}"
        replicas: "{{ gke_cos_replicas }}"
        rename_shared: "{{ gke_cos_rename_shared }}"
        install: "{{ gke_cos_install }}"
        chart: >-
          {{ (gke_cos_chart if _gpu_kube_host != 'localhost'
              else gke_cos_chart | gpunode.provision._anchored(playbook_dir, if_present=true)) or omit }}
        chart_version: "{{ gke_cos_chart_version or omit }}"
        release: "{{ gke_cos_release or omit }}"
        namespace: "{{ gke_cos_namespace }}"
        helm_values: "{{ gke_cos_values }}"
        take_over: "{{ gke_cos_take_over }}"
        allow_empty: "{{ gke_cos_allow_empty }}"
        return_files: "{{ gke_cos_output_dir | length > 0 }}"
        allow_reboot: "{{ gpu_allow_reboot }}"
        allow_disruption: "{{ gpu_allow_disruption }}"
        timeout: "{{ gke_cos_timeout }}"
      delegate_to: "{{ _gpu_kube_host }}"
      vars:
        ansible_become: "{{ gpu_kube_become }}"
      register: _gke_cos_result

    - name: Report on the pool
      when: _gke_cos_state == 'present'
      block:
        - name: Write the files
          ansible.builtin.include_tasks: ../../gpu/tasks/write_files.yml
          vars:
            _gpu_folder: "{{ gke_cos_output_dir | gpunode.provision._anchored(playbook_dir) }}"
            _gpu_files: "{{ _gke_cos_result.files }}"
          when: gke_cos_output_dir | length > 0

        - name: Prove that a pod gets a GPU on every node
          gpunode.provision.gpu_cluster_verify:
            kubeconfig: "{{ _gpu_kubeconfig or omit }}"
            context: "{{ gpu_kube_context or omit }}"
            kubectl: "{{ gpu_kubectl }}"
            image_mirrors: "{{ gpu_image_mirrors }}"
            image: "{{ gke_cos_images.python | default(omit) }}"
            selector: cloud.google.com/gke-nodepool={{ gke_cos_pool }}
            timeout: "{{ gke_cos_timeout }}"
          delegate_to: "{{ _gpu_kube_host }}"
          vars:
            ansible_become: "{{ gpu_kube_become }}"
          register: _gke_cos_verified
          when: >-
            gke_cos_verify == 'always'
            or (gke_cos_verify == 'auto' and _gke_cos_result.has_plugin and _gke_cos_result.nodes | length > 0)

        - name: Say how it stands
          ansible.builtin.debug:
            msg:
              - "{{ _gke_cos_verified.msg | default('Not verified with pods.') }}"
              - >-
                {{ 'The strategy is ' ~ _gke_cos_result.strategy ~ '.' if _gke_cos_result.has_plugin else
                   'No device plugin runs on the pool. Set gke_cos_install, or gke_cos_output_dir for its values.' }}
              - "Another pool like this one: {{ _gke_cos_result.gcloud }}"
