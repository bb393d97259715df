---
galaxy_info:
  author: The gpunode.provision maintainers
  description: Steps that the roles of this collection share
  license: GPL-3.0-or-later
  min_ansible_version: "2.18"
dependencies:
  - role: gpunode.provision.gpu
