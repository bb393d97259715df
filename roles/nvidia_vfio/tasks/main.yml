---
- name: Set up the IOMMU
  ansible.builtin.include_role:
    name: gpunode.provision._common
    tasks_from: iommu
  when: nvidia_vfio_gpus != []

- name: Bind the GPUs to VFIO, now and at every boot
  gpunode.provision.vfio:
    gpus: "{{ omit if nvidia_vfio_gpus is none else nvidia_vfio_gpus }}"
    default_all: "{{ gpu_workload == 'vm-passthrough' }}"
    leave_nvswitches: "{{ omit if nvidia_vfio_leave_nvswitches is none else nvidia_vfio_leave_nvswitches }}"
    exclusive: true
    allow_transient: "{{ gpu_allow_transient }}"
    allow_disruption: "{{ gpu_allow_disruption }}"
  register: _nvidia_vfio_result
  # Until the reboot there are no groups to check.
  when: not (_gpu_iommu_result.reboot_required | default(false) and _gpu_dry_run)

# The site playbook has done this already.
- name: Take down what another workload left
  ansible.builtin.include_role:
    name: gpunode.provision._common
    tasks_from: workload
  when: gpu_workload == 'vm-passthrough' and _gpu_workload is not defined
