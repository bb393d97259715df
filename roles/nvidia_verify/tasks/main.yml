---
- name: Verify that a container gets each GPU
  gpunode.provision.gpu_verify:
    handlers: "{{ nvidia_verify_handlers }}"
    runtimes: "{{ _gpu_runtimes }}"
    timeout: "{{ nvidia_verify_timeout }}"
    machine_image: "{{ gpu_machine_image }}"
    require_vgpus: "{{ _nvidia_verify_require_vgpus }}"
    restart_pending: "{{ _gpu_restart_pending }}"
  register: _nvidia_verify_result
  when: not _gpu_preflight

- name: Say what was verified
  ansible.builtin.debug:
    msg: "{{ _nvidia_verify_result.msg }}"
  when: not _gpu_preflight

- name: Verify the cluster
  ansible.builtin.include_tasks: cluster.yml
  when:
    - _gpu_has_cluster and nvidia_verify_cluster | bool
    - not _nvidia_verify_node_only
    - _nvidia_verify_result.path | default('') != 'vfio'
