---
- name: Refuse misspelt settings
  ansible.builtin.assert:
    that:
      - _gpu_misspelt | length == 0
      - _gpu_rounded | length == 0
      - gpu_serial | string is match('[1-9][0-9]*%?$')
    fail_msg: >-
      {{ (_gpu_misspelt + _gpu_rounded) | join(' ') or 'gpu_serial must be a number from 1 on, or a percentage.' }}
    quiet: true
  vars:
    _gpu_misspelt: "{{ query('ansible.builtin.varnames', '^(gpu|nvidia|gke_cos)_') | gpunode.provision._spelling_errors }}"
    _gpu_versions:
      - nvidia_driver_branch
      - nvidia_driver_package_version
      - nvidia_toolkit_version
      - nvidia_cdi_version
      - nvidia_kubernetes_chart_version
      - gke_cos_chart_version
      - gke_cos_driver_version
    _gpu_rounded: "{{ _gpu_versions | gpunode.provision._rounding_errors(query('ansible.builtin.vars', *_gpu_versions, default='')) }}"
