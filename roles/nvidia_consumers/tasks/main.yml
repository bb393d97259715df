---
- name: Require a cluster or a folder
  ansible.builtin.assert:
    that: _nvidia_consumers_applies or nvidia_consumers_output_dir | length > 0
    fail_msg: >-
      There is nothing to do. Set nvidia_consumers_output_dir to write the files,
      or name a cluster with gpu_kubeconfig, gpu_kube_context or gpu_kube_host.
    quiet: true

- name: Describe the node
  gpunode.provision.kubernetes_node_info:
  register: _nvidia_consumers_info

- name: Describe its GPUs
  gpunode.provision._gpu_consumers_info:
  register: _nvidia_consumers_gpus

- name: Publish the GPUs to their consumers
  ansible.builtin.import_tasks: publish.yml
