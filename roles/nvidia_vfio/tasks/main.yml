---
- name: Set up the IOMMU
  ansible.builtin.include_role:
    name: gpunode.provision._common
    tasks_from: iommu
  when: nvidia_vfio_gpus != []

- name: Bind the GPUs
  ansible.builtin.import_tasks: bind.yml
  # Until the reboot there are no groups to check.
  when: not (_gpu_iommu_result.reboot_required | default(false) and _gpu_dry_run)

- name: Take down what another workload left
  ansible.builtin.include_role:
    name: gpunode.provision._common
    tasks_from: workload
  when: gpu_workload == 'vm-passthrough' and _gpu_workload is not defined
