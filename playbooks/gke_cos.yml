---
# It reaches no node, so it needs no inventory.
- name: Set up a GKE pool on Container-Optimized OS
  hosts: localhost
  gather_facts: false
  vars:
    _gpu_playbook: gke_cos
    _gpu_subject: Pool {{ gke_cos_pool }}
  tasks:
    - name: Set up the pool
      block:
        - name: Bring the pool to its state, and verify it
          ansible.builtin.import_role:
            name: gpunode.provision.gke_cos
            public: true
      rescue:
        - name: Hold back the failure
          ansible.builtin.import_tasks: tasks/hold_failure.yml

    - name: Sum up
      ansible.builtin.import_tasks: tasks/summary.yml
