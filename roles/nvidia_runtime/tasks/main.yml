---
- name: Give containerd the NVIDIA handlers
  gpunode.provision.containerd_runtime:
    config_path: "{{ nvidia_runtime_containerd_config_path or omit }}"
    executable: "{{ nvidia_runtime_containerd_executable or omit }}"
    handlers: "{{ _nvidia_runtime_handlers }}"
    enable_cdi: "{{ nvidia_runtime_enable_cdi }}"
    spec_dirs: "{{ gpu_cdi_spec_dirs or omit }}"
    default_handler: "{{ nvidia_runtime_default_handler or omit }}"
    restart: "{{ nvidia_runtime_restart }}"
    enable_cri: "{{ nvidia_runtime_enable_cri }}"
    convert_version_1: "{{ nvidia_runtime_convert_version_1 }}"
    take_over: "{{ nvidia_runtime_take_over }}"
    allow_disruption: "{{ gpu_allow_disruption }}"
    required: false
  register: _nvidia_runtime_of_containerd
  when: nvidia_runtime_manage | length == 0 or 'containerd' in nvidia_runtime_manage
  changed_when: _nvidia_runtime_of_containerd is changed and not _gpu_looking | default(false)

- name: Say what an NVIDIA default handler allows
  ansible.builtin.debug:
    msg: >-
      With {{ nvidia_runtime_default_handler }} as the default handler, any pod can take any GPU by setting
      NVIDIA_VISIBLE_DEVICES, as CUDA images do. gpu_strict_allocation=true stops that.
  when:
    - nvidia_runtime_default_handler is match('nvidia')
    - not gpu_strict_allocation | default(false, true) | bool
    - not _gpu_looking | default(false)

# Each file registers its result as _nvidia_runtime_of_NAME.
- name: Set up the node's other runtimes
  ansible.builtin.include_tasks: "{{ _nvidia_runtime_file }}"
  loop_control:
    loop_var: _nvidia_runtime_file
  loop: >-
    {{ _nvidia_runtime_chosen
       | select('in', _nvidia_runtime_files) | map('extract', _nvidia_runtime_files) | unique }}

- name: Sum up all runtimes
  ansible.builtin.set_fact:
    _nvidia_runtime_result: "{{ query('ansible.builtin.vars', *_nvidia_runtime_names) | gpunode.provision._summed }}"
  vars:
    _nvidia_runtime_names: "{{ query('ansible.builtin.varnames', '^_nvidia_runtime_of_') | sort }}"
