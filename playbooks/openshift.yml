---
# It reaches no node and no cluster, so it needs no inventory.
- name: Render a GPU layout for OpenShift
  hosts: localhost
  gather_facts: false
  vars:
    _gpu_playbook: openshift
    _gpu_subject: The GPU Operator's settings
  tasks:
    - name: Render the layout
      block:
        - name: Write the files
          ansible.builtin.import_role:
            name: gpunode.provision.nvidia_consumers
            tasks_from: openshift
      rescue:
        - name: Hold back the failure
          ansible.builtin.import_tasks: tasks/hold_failure.yml

    - name: Sum up
      ansible.builtin.import_tasks: tasks/summary.yml
