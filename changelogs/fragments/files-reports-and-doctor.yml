---
minor_changes:
  - >-
    Files, reports and the doctor - Somebody else's file at one of our paths is refused, and so is a newer ``gpu-node``.
  - >-
    Files, reports and the doctor - The report takes each host's newest record and marks an old one ``stale``. Its JSON
    gains ``time`` and ``stale``, and its CSV the last column ``examined``. It lists unreachable hosts under every
    strategy, and follows the umask.
  - >-
    Files, reports and the doctor - The doctor finds lost spec folders, Docker settings, boot units, ``gpu-node`` and
    ``cdi.json``, and a plugin that is unfit for strict allocation.
bugfixes:
  - >-
    Files, reports and the doctor - Edits keep ACLs, extended attributes and hard links. Somebody else's spec or link at
    our spec's path is set aside and restored.
  - >-
    Files, reports and the doctor - ``uninstall`` is refused while a runtime names a program that would go, and on a
    read-only system. It cleans up after an install that was cut off.
  - >-
    Files, reports and the doctor - YAML is read as NVIDIA's and Rancher's Go programs read it, and a refusal gives the
    file, line and cause. Configs with many mirrors are read quickly. ``~`` and ``$HOME`` in ``gpu_cdi_spec_dirs`` mean
    the same everywhere.
  - >-
    Files, reports and the doctor - A damaged record is named by the modules, ``gpu-node apply`` and the doctor, and
    delays no boot. A hung GPU stops ``site`` at its first look.
security_fixes:
  - >-
    Files, reports and the doctor - A fetched bundle is 0600, and loses secrets with spaces whole. A URL's login is
    never printed.
