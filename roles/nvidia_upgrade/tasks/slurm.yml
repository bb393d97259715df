---
# Private. Brings the node to _nvidia_upgrade_state in Slurm.
- name: In Slurm, have the node {{ _nvidia_upgrade_state }}
  gpunode.provision.gpu_slurm_drain:
    name: "{{ nvidia_upgrade_slurm_node or omit }}"
    hostname: "{{ _nvidia_upgrade_seen.hostname }}"
    state: "{{ _nvidia_upgrade_state }}"
    timeout: "{{ nvidia_upgrade_drain_timeout }}"
  delegate_to: "{{ nvidia_upgrade_slurm_host or inventory_hostname }}"
  register: _nvidia_upgrade_in_slurm

- name: Note whether jobs are left
  ansible.builtin.set_fact:
    _nvidia_upgrade_deferred: "{{ _nvidia_upgrade_in_slurm.msg if _nvidia_upgrade_in_slurm.deferred else '' }}"
  when: _nvidia_upgrade_state == 'drained' and not _gpu_dry_run
