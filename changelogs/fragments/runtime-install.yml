---
minor_changes:
  - >-
    nvidia_runtime - ``nvidia_runtime_install`` installs containerd, Docker or Podman from the distribution's own
    packages, starts it and sets it up. ``uninstall`` removes it unless containers exist, and leaves images and volumes.
  - nvidia_runtime - a node that has no container runtime is told so.
  - A node with neither a kubelet nor Slurm gets no advice about draining, pods or device plugins.
bugfixes:
  - >-
    nvidia_runtime - a Docker whose unit has ``--add-runtime`` for another runtime is no longer refused. It is
    restarted, since a reload would drop that runtime.
  - >-
    On SLES, ``containerd-ctr`` is found, and the stopped ``containerd.service`` of a Docker host no longer fails the
    verification.
  - >-
    nvidia_uninstall - ``APT::Get::Purge`` in a node's apt settings no longer turns a removal into a purge, or leaves
    the packages that came along.
