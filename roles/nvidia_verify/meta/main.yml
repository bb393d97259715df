---
galaxy_info:
  author: The gpunode.provision maintainers
  description: Verify that a container gets each GPU
  license: GPL-3.0-or-later
  min_ansible_version: "2.18"
dependencies:
  - role: gpunode.provision.gpu
