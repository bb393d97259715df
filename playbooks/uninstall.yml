---
# With gke_cos_pool set, only that pool's set-up goes, and no inventory is needed.
- name: Remove the set-up of a GKE pool
  hosts: localhost
  gather_facts: false
  vars:
    _gke_cos_uninstall: true
    _gpu_playbook: gke_cos
    _gpu_subject: Pool {{ gke_cos_pool }}
  tasks:
    - name: Go on to the inventory's nodes, unless a pool is named
      ansible.builtin.meta: end_play
      when: gke_cos_pool | default('') is falsy

    - name: Remove the pool's set-up
      block:
        - name: Remove the pool's objects
          ansible.builtin.include_role:
            name: gpunode.provision.gke_cos
      rescue:
        - name: Hold back the failure
          ansible.builtin.import_tasks: tasks/hold_failure.yml

    - name: Sum up
      ansible.builtin.import_tasks: tasks/summary.yml

- name: Remove the set-up of the inventory's nodes
  ansible.builtin.import_playbook: _uninstall_nodes.yml
  when: hostvars['localhost'].gke_cos_pool | default('') is falsy
