---
galaxy_info:
  author: The gpunode.provision maintainers
  description: Partition GPUs with MIG, and keep them so across reboots
  license: GPL-3.0-or-later
  min_ansible_version: "2.18"
dependencies:
  - role: gpunode.provision.gpu
