---
# Private.
- name: Check that there are nodes
  ansible.builtin.import_playbook: _require_hosts.yml

- name: Run the preflight on every node, then take them out of the cluster's set-up
  hosts: "{{ gpu_hosts | default('gpu_nodes') }}"
  strategy: linear
  become: true
  gather_facts: false
  vars: &summed_up
    _gpu_summary_follows: true
  tasks:
    - name: Prepare the node
      block:
        - name: Run the preflight
          ansible.builtin.import_role:
            name: gpunode.provision.nvidia_uninstall
            tasks_from: preflight

        - name: Take the node out of the cluster's set-up
          ansible.builtin.include_role:
            name: gpunode.provision.nvidia_uninstall
            tasks_from: cluster
          when: _nvidia_uninstall_cluster

        - name: Plan the roll
          ansible.builtin.group_by:
            key: "{{ '_gpu_leave_control_plane' if _nvidia_uninstall_seen.control_plane else '_gpu_leave_workers' }}"
          changed_when: false
      rescue:
        - name: Hold back the failure
          ansible.builtin.import_tasks: tasks/hold_failure.yml

- name: Uninstall the workers, one first and then in batches
  hosts: "{{ '_gpu_leave_workers' if '_gpu_leave_workers' in groups else '!all' }}"
  strategy: linear
  become: true
  gather_facts: false
  order: sorted
  serial:
    - 1
    - "{{ hostvars[groups._gpu_leave_workers[0]].gpu_serial | default(1) if '_gpu_leave_workers' in groups else 1 }}"
  vars: *summed_up
  tasks: &remove_layers
    - name: Stop after a failure
      ansible.builtin.meta: end_play
      when: "'_gpu_halted' in groups"

    - name: Take the node's turn
      block:
        - name: Remove the node's layers
          ansible.builtin.import_role:
            name: gpunode.provision.nvidia_uninstall
            tasks_from: node
      rescue:
        - name: Hold back the failure, and end the roll
          ansible.builtin.import_tasks: tasks/halt.yml

- name: Uninstall the control plane, one node at a time
  hosts: "{{ '_gpu_leave_control_plane' if '_gpu_leave_control_plane' in groups else '!all' }}"
  strategy: linear
  become: true
  gather_facts: false
  order: sorted
  serial: 1
  vars: *summed_up
  tasks: *remove_layers

- name: Describe the nodes
  hosts: "{{ gpu_hosts | default('gpu_nodes') }}"
  become: true
  gather_facts: false
  vars: *summed_up
  tasks:
    - name: Describe what is left
      ansible.builtin.import_tasks: tasks/describe.yml

- name: Sum up
  ansible.builtin.import_playbook: _summary.yml
  vars:
    _gpu_playbook: uninstall
