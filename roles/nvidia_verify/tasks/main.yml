---
- name: Prove that a container gets each GPU
  gpunode.provision.gpu_verify:
    handlers: "{{ nvidia_verify_handlers }}"
    runtimes: "{{ omit if nvidia_runtime_manage | default(none) is none else nvidia_runtime_manage | gpunode.provision._listed }}"
    timeout: "{{ nvidia_verify_timeout }}"
    machine_image: "{{ gpu_machine_image }}"
    # A first run without a layout is how a user gets to see the types on offer.
    require_vgpus: "{{ not _gpu_provisioning | default(false) }}"
    restart_pending: "{{ _nvidia_runtime_result.restart_required | default(false) and not nvidia_runtime_restart | default(true) | bool }}"
  register: _nvidia_verify_result
  when: not _gpu_looking | default(false)

- name: Say what was proved
  ansible.builtin.debug:
    msg: "{{ _nvidia_verify_result.msg }}"
  when: not _gpu_looking | default(false)

- name: Prove the cluster
  ansible.builtin.include_tasks: cluster.yml
  when:
    - _gpu_has_cluster and nvidia_verify_cluster | bool
    - not _gpu_cluster_later | default(false)
    - _nvidia_verify_result.path | default('') != 'vfio'
