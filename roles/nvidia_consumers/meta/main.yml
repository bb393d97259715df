---
galaxy_info:
  author: The gpunode.provision maintainers
  description: Publish the GPUs to KubeVirt, libvirt, Slurm and the GPU Operator
  license: GPL-3.0-or-later
  min_ansible_version: "2.18"
dependencies:
  - role: gpunode.provision.gpu
