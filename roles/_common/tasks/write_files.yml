---
# Writes _common_files, text by relative path, into _common_folder on the controller.
- name: Write the files on the controller
  delegate_to: localhost
  vars:
    ansible_become: false
  block:
    - name: Make the folder
      ansible.builtin.file:
        path: "{{ _common_folder }}/manifests"
        state: directory
        mode: u+rwx

    - name: Write the manifests and values
      ansible.builtin.copy:
        content: "{{ _common_files[item] }}"
        dest: "{{ _common_folder }}/{{ item }}"
        # Values may hold secrets.
        mode: "{{ '0644' if item is match('manifests/') else '0600' }}"
      diff: "{{ ansible_diff_mode and item is match('manifests/') }}"
      loop: "{{ _common_files | list }}"
