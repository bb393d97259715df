---
# Private. Leaves _gpu_iommu_result on each host.
- name: Turn on the IOMMU
  gpunode.provision.gpu_iommu: &gpu_iommu_arguments
    kernel_args: "{{ omit if gpu_iommu_kernel_args | default(none) is none else gpu_iommu_kernel_args }}"
    allow_reboot: "{{ _gpu_may_reboot and not _gpu_unbatched | default(false) }}"
    allow_disruption: "{{ gpu_allow_disruption }}"
  register: _gpu_iommu_result
  changed_when: _gpu_iommu_result is changed and not _gpu_looking | default(false)

- name: Finish across a reboot
  when:
    - _gpu_iommu_result.reboot_required
    - not ansible_check_mode
    - not _gpu_looking | default(false)
  block:
    - name: Reboot the node
      ansible.builtin.reboot:
        msg: Rebooting to turn on the IOMMU
        reboot_timeout: "{{ nvidia_driver_reboot_timeout | default(1800) }}"

    # The module names the cause if the GPUs still have no groups.
    - name: Require that the reboot helped
      gpunode.provision.gpu_iommu: *gpu_iommu_arguments
      check_mode: true
      register: _gpu_iommu_rebooted
      failed_when: _gpu_iommu_rebooted is failed or _gpu_iommu_rebooted.reboot_required
