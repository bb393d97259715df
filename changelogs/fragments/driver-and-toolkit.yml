---
minor_changes:
  - >-
    Driver and toolkit - Ubuntu 26.04, Oracle Linux and SLES 16 are supported, and the toolkit installs wherever apt,
    dnf or zypper does.
bugfixes:
  - >-
    Driver and toolkit - Branch 620, the default, installs on nodes with NVSwitches. Its fabric manager and IMEX are
    held with the driver, and ``upgrade`` takes them to and from that branch. An upgrade that would lose IMEX or a
    running daemon is refused.
  - >-
    Driver and toolkit - A build gets the kernel's own compiler, such as gcc-12 on Ubuntu 22.04, and ``gcc-c++`` on RPM
    systems.
  - >-
    Driver and toolkit - NVIDIA's ``cuda-keyring`` can be installed after ``site``, which rewrites our apt entries once.
  - >-
    Driver and toolkit - DCGM comes with its profiling module, a B200 with the kernel's InfiniBand modules, and the vGPU
    manager with ``lspci``.
  - >-
    Driver and toolkit - Ubuntu's stubs of an ended branch no longer count as a driver or a fabric manager. Branch 615
    has the proprietary flavour.
  - >-
    Driver and toolkit - The data center driver is refused on a vGPU. The licence daemon that the EKS image leaves
    behind no longer makes a node a vGPU guest.
  - >-
    Driver and toolkit - A new driver, toolkit or boot entry is flushed to the disk, and a DKMS module that a power cut
    left empty is built again.
  - >-
    Driver and toolkit - ``upgrade`` brings ``gpu-node`` up to date.
