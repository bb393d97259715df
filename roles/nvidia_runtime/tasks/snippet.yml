---
- name: Work out what the owner of the runtime's config needs
  gpunode.provision.runtime_snippet:
    owner: "{{ _nvidia_runtime_owner | default('auto') }}"
    config_path: "{{ _nvidia_runtime_settings.config_path | default('') }}"
    executable: "{{ _nvidia_runtime_settings.executable | default('') }}"
    handlers: "{{ _nvidia_runtime_handlers }}"
    enable_cdi: "{{ _nvidia_runtime_settings.enable_cdi | default(omit) }}"
    spec_dirs: "{{ _nvidia_runtime_settings.spec_dirs | default(omit) }}"
    default_handler: "{{ omit if nvidia_runtime_default_handler is none else nvidia_runtime_default_handler }}"
    take_over: "{{ nvidia_runtime_take_over }}"
    machine_config_pool: "{{ nvidia_runtime_machine_config_pool }}"
    strict_allocation: "{{ omit if gpu_strict_allocation is none else gpu_strict_allocation }}"
  register: _nvidia_runtime_of_owner

- name: Show the snippet
  ansible.builtin.debug:
    msg: "{{ _nvidia_runtime_of_owner.content.splitlines() }}"
  when:
    - _nvidia_runtime_of_owner.content | length > 0
    - nvidia_runtime_output_dir | length == 0

# A node that needs no change gets only the preflight of site, and its snippet is wanted all the same.
- name: Save the snippet on the controller
  when:
    - _nvidia_runtime_of_owner.content | length > 0
    - nvidia_runtime_output_dir | length > 0
  check_mode: "{{ ansible_check_mode }}"
  delegate_to: localhost
  become: false
  vars:
    ansible_become: false
    _nvidia_runtime_folder: "{{ nvidia_runtime_output_dir | gpunode.provision._controller_path(playbook_dir) }}/{{ inventory_hostname }}"
  block:
    - name: Find variables that the snippet's folder would hide
      ansible.builtin.stat:
        path: "{{ _nvidia_runtime_folder }}{{ item }}"
        follow: true
        get_checksum: false
        get_mime: false
        get_attributes: false
      loop: ["", .yml, .yaml, .json]
      register: _nvidia_runtime_beside

    - name: Refuse to hide them
      ansible.builtin.fail:
        msg: >-
          The snippet goes into the folder {{ _nvidia_runtime_folder }}/, which would keep
          Ansible from loading {{ _nvidia_runtime_hidden | join(' and ') }}. Move that into a folder of this name, as
          main.yml, or choose another nvidia_runtime_output_dir.
      when: _nvidia_runtime_hidden | length > 0
      vars:
        _nvidia_runtime_hidden: "{{ _nvidia_runtime_beside.results | gpunode.provision._regular_files }}"

    - name: Make the snippet's folder
      ansible.builtin.file:
        path: "{{ _nvidia_runtime_folder }}"
        state: directory
        mode: u+rwx

    - name: Write the snippet
      ansible.builtin.copy:
        content: "{{ _nvidia_runtime_of_owner.content }}"
        dest: "{{ _nvidia_runtime_folder }}/{{ _nvidia_runtime_of_owner.filename }}"
        mode: "0644"
