---
# Private. _gpu_playbook names the playbook that ends here.
- name: Sum up the run
  hosts: "{{ gpu_hosts | default('gpu_nodes') }}"
  strategy: linear
  become: false
  gather_facts: false
  tasks:
    - name: Print the summary, and fail the nodes that are not ready
      ansible.builtin.import_tasks: tasks/summary.yml
