---
- name: Check that there are nodes to upgrade
  ansible.builtin.import_playbook: _require_hosts.yml

# With --check this play is the whole run.
- name: Run the preflight on every node, and choose the versions
  hosts: "{{ gpu_hosts | default('gpu_nodes') }}"
  strategy: linear
  become: true
  gather_facts: false
  tasks:
    - name: Run the preflight
      ansible.builtin.import_role:
        name: gpunode.provision.nvidia_upgrade
        tasks_from: preflight

    - name: Plan the roll
      ansible.builtin.group_by:
        key: >-
          _gpu_upgrade_{{ 'unfinished' if _nvidia_upgrade_seen.stage else 'control_plane' if _nvidia_upgrade_seen.control_plane else 'workers' }}
      changed_when: false
      when: _nvidia_upgrade_reasons is truthy and not ansible_check_mode

- name: Finish the nodes that an earlier run began
  ansible.builtin.import_playbook: _upgrade_roll.yml
  vars:
    _gpu_group: _gpu_upgrade_unfinished

- name: Upgrade a canary of each system
  ansible.builtin.import_playbook: _upgrade_roll.yml
  vars:
    _gpu_group: _gpu_upgrade_workers
    _gpu_canaries: true

- name: Upgrade the other workers in batches
  ansible.builtin.import_playbook: _upgrade_roll.yml
  vars:
    _gpu_group: _gpu_upgrade_workers
    _gpu_batch: "{{ hostvars[groups._gpu_upgrade_workers[0]].gpu_serial | default(1) if '_gpu_upgrade_workers' in groups else 1 }}"

- name: Upgrade the control plane, one node at a time
  ansible.builtin.import_playbook: _upgrade_roll.yml
  vars:
    _gpu_group: _gpu_upgrade_control_plane

- name: Name the nodes that are left
  hosts: "{{ '_gpu_upgrade_ended' if '_gpu_upgrade_ended' in groups else '!all' }}"
  strategy: linear
  gather_facts: false
  tasks:
    - name: Fail for the nodes that were deferred
      ansible.builtin.import_role:
        name: gpunode.provision.nvidia_upgrade
        tasks_from: deferred
