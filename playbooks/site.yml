---
- name: Check that there are nodes to provision
  ansible.builtin.import_playbook: _require_hosts.yml

# With --check this play is the whole run. Otherwise it refuses what cannot work before anything changes.
- name: Run the preflight on every node
  hosts: "{{ gpu_hosts | default('gpu_nodes') }}"
  strategy: linear
  become: true
  gather_facts: false
  check_mode: true
  vars:
    _gpu_preflight: "{{ not ansible_check_mode }}"
  pre_tasks:
    - name: Provide a Python that is new enough
      ansible.builtin.import_tasks: tasks/python.yml
  roles:
    - gpunode.provision.gpu
    - role: gpunode.provision.nvidia_verify
      vars:
        _nvidia_verify_node_only: true
  tasks:
    - name: Check the workload and its software
      ansible.builtin.import_tasks: tasks/software.yml

    - name: Check the partitions
      ansible.builtin.import_tasks: tasks/mig.yml

    - name: Check the spec and the runtimes
      when: _gpu_is_container
      block:
        - name: Check the spec
          ansible.builtin.import_role:
            name: gpunode.provision.nvidia_cdi

        - name: Check the runtimes
          ansible.builtin.import_role:
            name: gpunode.provision.nvidia_runtime

    - name: Require that Docker keeps its GPUs under strict allocation
      ansible.builtin.assert:
        that: nvidia_runtime_result.runtimes.docker.configured | default(false)
        fail_msg: >-
          Under strict allocation, Docker's NVIDIA runtime would give containers no GPU, and this run does not set Docker up.
          Add docker to nvidia_runtime_manage, or set gpu_strict_allocation=false.
        quiet: true
      when: "'docker' in _nvidia_toolkit_result.strict_pending | default([])"

    - name: Require that verification names handlers that will exist
      ansible.builtin.assert:
        that: nvidia_verify_handlers | gpunode.provision._as_list | difference(nvidia_runtime_result.handlers) | length == 0
        fail_msg: >-
          nvidia_verify_handlers is {{ nvidia_verify_handlers }},
          but containerd will have only {{ nvidia_runtime_result.handlers }}.
        quiet: true
      when: _gpu_is_container and nvidia_runtime_result.configured

    - name: Check the cluster
      ansible.builtin.include_role:
        name: gpunode.provision.nvidia_kubernetes
      vars:
        _nvidia_kubernetes_strict_planned: true
      when: _gpu_wants_kubernetes and _gpu_is_container

    - name: Plan the node's run
      ansible.builtin.set_fact:
        _gpu_plan: "{{ _gpu_results | gpunode.provision._site_plan }}"
        _gpu_strict_pending: "{{ _nvidia_toolkit_result.strict_pending | default([]) is truthy }}"
        _gpu_control_plane: "{{ _gpu_workload_result.control_plane }}"
      vars:
        _gpu_results:
          workload: "{{ _gpu_workload_result }}"
          iommu: "{{ _gpu_iommu_result | default({}) }}"
          vfio: "{{ _nvidia_vfio_result | default({}) }}"
          vgpu_manager: "{{ _nvidia_vgpu_manager_result | default({}) }}"
          vgpu_guest: "{{ _nvidia_vgpu_guest_result | default({}) }}"
          driver: "{{ _nvidia_driver_result | default({}) }}"
          images: "{{ _gpu_images_result }}"
          toolkit: "{{ _nvidia_toolkit_result }}"
          vgpu: "{{ _nvidia_vgpu_result | default({}) }}"
          mig: "{{ _nvidia_mig_result | default({}) }}"
          cdi: "{{ _nvidia_cdi_result }}"
          runtime: "{{ nvidia_runtime_result if _gpu_is_container else {} }}"

    - name: Choose the nodes that have something to install
      ansible.builtin.group_by:
        key: _gpu_install
      changed_when: false
      when:
        - not ansible_check_mode
        - _gpu_plan.install

- name: Install what disturbs nobody
  hosts: "{{ '_gpu_install' if '_gpu_install' in groups else '!all' }}"
  strategy: linear
  become: true
  gather_facts: false
  vars:
    _gpu_before_roll: true
  roles:
    - gpunode.provision.gpu
  tasks:
    - name: Install the workload's software
      ansible.builtin.import_tasks: tasks/software.yml

    - name: Make the spec
      ansible.builtin.import_role:
        name: gpunode.provision.nvidia_cdi
      when: _gpu_is_container and 'partition' not in _gpu_plan.reasons

# After the install, so that a node which failed there cannot stand in for the first node of the roll.
- name: Plan the roll
  hosts: "{{ gpu_hosts | default('gpu_nodes') }}"
  strategy: linear
  gather_facts: false
  tasks:
    - name: Choose the nodes that restart a runtime, partition a GPU, switch or reboot
      ansible.builtin.group_by:
        key: "{{ '_gpu_roll_control_plane' if _gpu_control_plane else '_gpu_roll_workers' }}"
      changed_when: false
      when:
        - not ansible_check_mode
        - _gpu_plan.roll

- name: Restart and reboot the workers, one first and then in batches
  ansible.builtin.import_playbook: _roll.yml
  vars:
    _gpu_group: _gpu_roll_workers
    _gpu_batch: "{{ hostvars[groups._gpu_roll_workers[0]].gpu_serial | default(1) if '_gpu_roll_workers' in groups else 1 }}"

- name: Restart and reboot the control plane, one node at a time
  ansible.builtin.import_playbook: _roll.yml
  vars:
    _gpu_group: _gpu_roll_control_plane
    _gpu_batch: 1

- name: Verify the nodes that were not rolled, then set up the cluster
  hosts: "{{ gpu_hosts | default('gpu_nodes') }}"
  strategy: linear
  become: true
  gather_facts: false
  roles:
    - role: gpunode.provision.nvidia_verify
      vars:
        _nvidia_verify_node_only: true
        _nvidia_verify_require_vgpus: false
      when:
        - not ansible_check_mode
        - group_names | intersect(['_gpu_roll_workers', '_gpu_roll_control_plane']) | length == 0
  tasks:
    # First, since the device plugin keeps off a node by the label that this gives it.
    - name: Publish the GPUs to their consumers
      ansible.builtin.include_role:
        name: gpunode.provision.nvidia_consumers
      when: not ansible_check_mode and _gpu_wants_consumers

    - name: Set up and verify the cluster
      when: not ansible_check_mode and _gpu_is_container
      block:
        - name: Leave out a node whose runtime has yet to be restarted
          when: _gpu_restart_pending
          block:
            - name: Require that it is strict already
              ansible.builtin.assert:
                that: not _gpu_strict_pending
                fail_msg: >-
                  Pods on this node can still take GPUs that they were not allocated, because strict allocation waits
                  for a restart of its runtime. Restart that, and run again.
                quiet: true

            - name: End the run for it
              ansible.builtin.meta: end_host

        - name: Set up the cluster
          ansible.builtin.include_role:
            name: gpunode.provision.nvidia_kubernetes
          vars:
            _nvidia_kubernetes_strict_planned: true
          when: _gpu_wants_kubernetes

        # After the plugin and Docker, which until now relied on what this turns off.
        - name: Keep pods to the GPUs that they are allocated
          gpunode.provision._strict_allocation:
            allow_disruption: "{{ gpu_allow_disruption }}"
          when: _gpu_strict_pending or _nvidia_toolkit_result.strict_pending | default([]) is truthy

        - name: Verify the cluster
          ansible.builtin.include_role:
            name: gpunode.provision.nvidia_verify
            tasks_from: cluster
          vars:
            _nvidia_verify_mirrors: "{{ _nvidia_kubernetes_result.image_mirrors }}"
            _nvidia_verify_plugin_changed: "{{ _nvidia_kubernetes_result.plugin_changed }}"
          when: _gpu_changes_cluster and nvidia_verify_cluster | bool
