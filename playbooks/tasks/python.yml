---
# Private.
- name: Leave the node out of the check
  ansible.builtin.meta: end_host
  when: ansible_check_mode

- name: Install Python
  ansible.builtin.raw: >-
    {{ 'env http_proxy={0} https_proxy={0} no_proxy={1}'.format(_gpu_proxy | quote, _gpu_exempt | quote) if _gpu_proxy else '' }}
    {{ _gpu_installers[_gpu_plan.needs_python] }}
  vars:
    _gpu_installers:
      dnf: dnf --assumeyes install python3.11
      zypper: env ZYPP_LOCK_TIMEOUT=600 zypper --non-interactive install python311
      apt-get: >-
        env DEBIAN_FRONTEND=noninteractive sh -c
        'apt-get update; apt-get -o DPkg::Lock::Timeout=600 install --yes --no-install-recommends python3'
    _gpu_exempt: "{{ [_gpu_no_proxy] | flatten | join(',') }}"
  changed_when: true
  # A proxy's address may hold a password.
  no_log: "{{ '@' in _gpu_proxy }}"

- name: Plan the node with that Python
  ansible.builtin.import_tasks: plan.yml
