---
minor_changes:
  - nvidia_driver - ``nvidia_driver_version`` sets the driver's version for ``site``, the role and ``upgrade``. It was
    ignored. A run is refused if ``nvidia_driver_package_version`` names another version.
  - gpu_driver, vgpu_guest, vgpu_manager - a newer version, branch or file than the node has is no longer refused. The
    node is set up for the driver that it has, and ``pending`` names the upgrade.
  - gpu_driver, vgpu_guest, vgpu_manager - ``driver_changed`` tells whether the driver was installed, built or loaded.
    ``gpu_driver`` always returns ``version``, in check mode too.
  - site, upgrade - ``--check --diff`` names the exact versions, packages, repositories, pins, daemons and reboots. A new
    file of the collection's own takes one line.
  - gpu - an unknown variable under a role's prefix gives a warning. A near miss under ``gpu_`` now gives a warning, and
    no longer stops the run.
breaking_changes:
  - nvidia_driver - an inventory that sets ``nvidia_driver_version`` for something else, such as Kubespray, now asks this
    collection for that version too. Run with ``-e nvidia_driver_version=`` to leave it out.
