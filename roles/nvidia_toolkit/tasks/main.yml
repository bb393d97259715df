---
- name: Install and pin the container toolkit
  gpunode.provision.gpu_toolkit:
    version: "{{ nvidia_toolkit_version }}"
    add_repository: "{{ omit if nvidia_toolkit_add_repos is none else nvidia_toolkit_add_repos }}"
    repo_url: "{{ omit if nvidia_toolkit_repo_url is none else nvidia_toolkit_repo_url }}"
    repo_key: "{{ omit if nvidia_toolkit_repo_key is none else nvidia_toolkit_repo_key }}"
    proxy: "{{ _gpu_proxy or omit }}"
    no_proxy: "{{ _gpu_no_proxy }}"
    repo_key_fingerprint: "{{ omit if nvidia_toolkit_repo_key_fingerprint is none else nvidia_toolkit_repo_key_fingerprint }}"
    pin: "{{ omit if nvidia_toolkit_pin is none else nvidia_toolkit_pin }}"
    spec_dirs: "{{ omit if gpu_cdi_spec_dirs is none else gpu_cdi_spec_dirs | gpunode.provision._as_list }}"
    allow_disruption: "{{ gpu_allow_disruption }}"
    allow_transient: "{{ gpu_allow_transient }}"
    device_list_strategy: "{{ gpu_device_list_strategy }}"
    strict_allocation: "{{ omit if gpu_strict_allocation is none else gpu_strict_allocation }}"
    strict_after: "{{ _nvidia_toolkit_strict_after }}"
    driver_root: "{{ _gpu_driver_root }}"
    image_mirrors: "{{ gpu_image_mirrors or omit }}"
  register: _nvidia_toolkit_result

- name: Say what a device plugin will need
  ansible.builtin.debug:
    msg: "{{ _nvidia_toolkit_result.advice }}"
  when: _nvidia_toolkit_result.advice is truthy and not _gpu_preflight
