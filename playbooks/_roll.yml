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
    - "{{ hostvars[_gpu_members[0]].gpu_serial | default(1) if _gpu_members[0] in hostvars | default({}) and _gpu_group == 'workers' else 1 }}"
  vars_files: [vars/site.yml]
  vars:
    _gpu_stage: roll
    _gpu_members: >-
      {{ query('ansible.builtin.inventory_hostnames', gpu_hosts | default('gpu_nodes'))
         | gpunode.provision._site_hosts(hostvars | default({}), _gpu_group | default('')) }}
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

        - name: Note that the node has had its turn
          ansible.builtin.set_fact:
            _gpu_rolled: true
      rescue:
        - name: Hold back the failure, and end the roll
          ansible.builtin.import_tasks: tasks/halt.yml
      always:
        - name: Describe the node as it is now
          ansible.builtin.import_tasks: tasks/describe.yml
