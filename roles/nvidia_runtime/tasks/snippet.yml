---
# Private. Shows or saves _nvidia_runtime_snippet.
- name: Show the snippet
  ansible.builtin.debug:
    msg: "{{ _nvidia_runtime_snippet.content.splitlines() }}"
  when: nvidia_runtime_output_dir | length == 0

- name: Save the snippet on the controller
  when: nvidia_runtime_output_dir | length > 0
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
        content: "{{ _nvidia_runtime_snippet.content }}"
        dest: "{{ _nvidia_runtime_folder }}/{{ _nvidia_runtime_snippet.filename }}"
        mode: "0644"
