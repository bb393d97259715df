---
# Private. EL8 and SLES 15 come with Python 3.6, on which no module runs, and a kind node has none.
- name: Find Python 3.9 or later
  ansible.builtin.raw: >-
    for name in python3 python3.14 python3.13 python3.12 python3.11 python3.10 python3.9; do
    $name -S -c 'import sys; sys.exit(sys.version_info < (3, 9))' 2>/dev/null && exit; done;
    for name in dnf zypper apt-get; do command -v $name >/dev/null && echo "needs $name" && exit; done; true
  args:
    executable: /bin/sh
  vars:
    ansible_become: false
  check_mode: false
  register: _gpu_python
  changed_when: ansible_check_mode and 'needs ' in _gpu_python.stdout
  when: ansible_python_interpreter | default('auto') is match('auto')

- name: Install Python, or say that it is missing
  ansible.builtin.include_tasks: python_install.yml
  when: "'needs ' in _gpu_python.stdout | default('')"
