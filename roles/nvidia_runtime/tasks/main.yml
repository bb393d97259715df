---
- name: Read the settings of earlier runs
  ansible.builtin.import_tasks: settings.yml
  check_mode: true
  vars:
    _gpu_preflight: true

- name: Note the settings
  ansible.builtin.set_fact:
    _nvidia_runtime_settings: "{{ _nvidia_runtime_of_settings.settings }}"

- name: Give containerd the NVIDIA handlers
  gpunode.provision.containerd_runtime:
    config_path: "{{ _nvidia_runtime_settings.config_path | default('') }}"
    executable: "{{ _nvidia_runtime_settings.executable | default('') }}"
    handlers: "{{ _nvidia_runtime_handlers }}"
    enable_cdi: "{{ _nvidia_runtime_settings.enable_cdi | default(omit) }}"
    spec_dirs: "{{ _nvidia_runtime_settings.spec_dirs | default(omit) }}"
    default_handler: "{{ omit if nvidia_runtime_default_handler is none else nvidia_runtime_default_handler }}"
    restart: "{{ nvidia_runtime_restart }}"
    enable_cri: "{{ nvidia_runtime_enable_cri }}"
    convert_version_1: "{{ nvidia_runtime_convert_version_1 }}"
    take_over: "{{ nvidia_runtime_take_over }}"
    allow_disruption: "{{ gpu_allow_disruption }}"
    required: false
  register: _nvidia_runtime_of_containerd
  when: _nvidia_runtime_settings.manage | length == 0 or 'containerd' in _nvidia_runtime_settings.manage

- name: Set up the node's other runtimes
  ansible.builtin.include_tasks: "{{ _nvidia_runtime_file }}"
  loop_control:
    loop_var: _nvidia_runtime_file
  loop: "{{ _nvidia_runtime_settings.manage | gpunode.provision._runtime_task_files(_nvidia_runtime_of_containerd.runtimes | default([])) }}"

# Last, so that settings which cannot work are never recorded.
- name: Record the settings
  ansible.builtin.import_tasks: settings.yml
  when: _nvidia_runtime_of_settings.changes is truthy

- name: Sum up all runtimes
  ansible.builtin.set_fact:
    _nvidia_runtime_result: "{{ _nvidia_runtime_results | gpunode.provision._runtime_summary }}"
