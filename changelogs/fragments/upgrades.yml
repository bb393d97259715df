---
minor_changes:
  - >-
    Upgrades - ``nvidia_upgrade_verify_tasks`` run before the commit, and their failure rolls back.
  - >-
    Upgrades - A node whose runtimes would fail the verification on any driver is refused before the drain.
  - >-
    Upgrades - An upgrade with module parameters or a layout to apply keeps the driver's version unless another is asked
    for.
bugfixes:
  - >-
    Upgrades - A resumed run that leaves out verify or return tasks which have yet to pass is refused. A driver that the
    patch tasks brought stays out of service until the verify tasks pass.
  - >-
    Upgrades - After failed return tasks, asking for the old version keeps the drain until that version is verified, and
    needs no repository.
  - >-
    Upgrades - A virtual machine that does not start again fails the run, and a transient one is not stopped.
