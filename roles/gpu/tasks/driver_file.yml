---
# Private. The task file _gpu_file_call calls a module, and _gpu_file_answer is its latest result.
# A templated `action` would do without those files, but ansible-core 2.18 warns of one in a collection.
- name: Set up a driver that comes as a file
  vars:
    _gpu_file_upload: "{{ _gpu_file_src | length > 0 and '://' not in _gpu_file_src and not _gpu_file_remote_src | bool }}"
    _gpu_file_acting: "{{ not _gpu_dry_run }}"
    _gpu_file_may_reboot: "{{ _gpu_may_reboot }}"
    # A call that only asks for the file is no change.
    _gpu_file_counts: >-
      {{ _gpu_file_answer is changed and not _gpu_preflight
         and (_gpu_file_preview is defined or not _gpu_file_answer.upload_to) }}
  block:
    - name: Ask for the {{ _gpu_file_title }}
      ansible.builtin.include_tasks: "{{ _gpu_file_call }}"

    - name: Note whether the node needs the file
      ansible.builtin.set_fact:
        _gpu_file_needs_file: "{{ _gpu_file_answer.upload_to is truthy }}"

    - name: Bring the file from the controller
      when: _gpu_file_needs_file
      vars:
        _gpu_file_preview: "{{ lookup('gpunode.provision._preview', lookup('gpunode.provision._file_path', _gpu_file_src)) }}"
      block:
        - name: Check the file of the {{ _gpu_file_title }}
          ansible.builtin.include_tasks:
            file: "{{ _gpu_file_call }}"
            apply:
              check_mode: true
          vars:
            _gpu_preflight: "{{ not ansible_check_mode }}"

        - name: Copy the file of the {{ _gpu_file_title }}
          ansible.builtin.copy:
            src: "{{ lookup('gpunode.provision._file_path', _gpu_file_src) }}"
            dest: "{{ _gpu_file_answer.upload_to }}"
            owner: root
            mode: "0600"
          diff: false
          when: _gpu_file_acting and _gpu_file_answer.upload_to is truthy

        - name: Install the {{ _gpu_file_title }}
          ansible.builtin.include_tasks: "{{ _gpu_file_call }}"
          when: _gpu_file_acting

    - name: Finish across a reboot
      when: _gpu_file_acting and _gpu_file_answer.reboot_required
      block:
        - name: Reboot the node
          ansible.builtin.include_role:
            name: gpunode.provision._common
            tasks_from: reboot
          vars:
            _common_purpose: load the NVIDIA {{ _gpu_file_title }}

        - name: Finish setting up the {{ _gpu_file_title }}
          ansible.builtin.include_tasks: "{{ _gpu_file_call }}"

    - name: Require that the reboot helped
      ansible.builtin.fail:
        msg: >-
          The node was rebooted, and nouveau or an older NVIDIA module was loaded again.
          Look for what loads it: the initramfs, or /etc/modules-load.d.
      when: _gpu_file_acting and (_gpu_file_answer.reboot_required or _gpu_file_answer.upload_to is truthy)
