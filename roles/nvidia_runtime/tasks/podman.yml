---
- name: Check that Podman would find the CDI spec
  gpunode.provision.podman_cdi_info:
    spec_dirs: "{{ _nvidia_runtime_settings.spec_dirs | default(omit) }}"
  register: _nvidia_runtime_of_podman

- name: Require that Podman finds it
  ansible.builtin.fail:
    msg: >-
      {{ _nvidia_runtime_of_podman.reason }}
      To go on without Podman, name the other runtimes in nvidia_runtime_manage, or set that to none.
  when:
    - "'podman' in _nvidia_runtime_settings.manage or _nvidia_runtime_of_podman.needed | default(false)"
    - not _nvidia_runtime_of_podman.cdi
