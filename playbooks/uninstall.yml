---
# With gke_cos_pool set, only that pool's set-up goes, and no inventory is needed.
- name: Remove the set-up of a GKE pool
  hosts: "{{ 'localhost' if hostvars is not defined or hostvars['localhost'].gke_cos_pool | default('') else '!all' }}"
  gather_facts: false
  vars:
    _gke_cos_uninstall: true
    _gpu_playbook: gke_cos
    _gpu_subject: Pool {{ gke_cos_pool }}
  tasks:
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
