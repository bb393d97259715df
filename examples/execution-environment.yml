---
# Put the tarball from `ansible-galaxy collection build` beside this file, then: ansible-builder build --tag gpu-nodes
# The collection's own metadata brings its Python libraries. For a cluster, add kubectl and helm.
version: 3
images:
  base_image:
    name: quay.io/fedora/fedora:43
dependencies:
  python_interpreter:
    package_system: python3
    python_path: /usr/bin/python3
  ansible_core:
    package_pip: ansible-core>=2.18
  ansible_runner:
    package_pip: ansible-runner
  system: [openssh-clients]
  galaxy:
    collections:
      - name: collections/gpunode-provision-0.4.0.tar.gz
        type: file
additional_build_files:
  - src: gpunode-provision-0.4.0.tar.gz
    dest: collections
