---
# Private. Each batch is verified before the next begins, and the first failure ends the roll.
- name: Restart, reboot and verify the {{ _gpu_group | default('nodes') | replace('_', ' ') }}
  hosts: "{{ _gpu_members }}"
  strategy: linear
  become: true
  gather_facts: false
  tags: always
  order: sorted
  serial:
    - 1
    - "{{ hostvars[_gpu_first[0]].gpu_serial | default(1) if _gpu_first and hostvars is defined and _gpu_group == 'workers' else 1 }}"
  vars_files: [vars/site.yml]
  vars:
    _gpu_stage: roll
    _gpu_members: >-
      {{ query('ansible.builtin.inventory_hostnames', gpu_hosts | default('gpu_nodes'))
         | gpunode.provision._site_hosts(hostvars | default({}), _gpu_group | default('')) }}
    _gpu_first: "{{ query('ansible.builtin.inventory_hostnames', _gpu_members[0]) }}"
  tasks:
    - name: Stop after a failure
      ansible.builtin.meta: end_play
      when: "'_gpu_halted' in groups"

    - name: Take the node's turn
      when: _gpu_stages is defined
      block:
        - name: Take the steps
          ansible.builtin.import_tasks: tasks/steps.yml

        - name: Verify the node
          ansible.builtin.import_tasks: tasks/verify.yml
      rescue:
        - name: Hold back the failure, and end the roll
          ansible.builtin.import_tasks: tasks/halt.yml
      always:
        - name: Describe the node as it is now
          ansible.builtin.import_tasks: tasks/describe.yml
