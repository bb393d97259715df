---
minor_changes:
  - >-
    CDI and runtimes - The spec has a device ``none``, for ``NVIDIA_VISIBLE_DEVICES=none``. The next run rewrites the
    spec once, and ``cdi_spec`` and ``cdi_info`` list the device.
  - >-
    CDI and runtimes - The doctor names a CRI-O that has yet to read its handlers, and accepts the newer ``libcuda`` of
    ``cuda-compat``.
bugfixes:
  - >-
    CDI and runtimes - ``docker run --gpus`` and Compose's GPU reservations work after ``site``, and verification tries
    ``--gpus``.
  - >-
    CDI and runtimes - Docker 29.2 and later is no longer restarted and rolled back at every run, and its reload is not
    taken for a crash.
  - >-
    CDI and runtimes - The driver's libraries are found through the linker's cache and through links, also by the
    ``native`` generator and ``tools/compare_gpu.py``.
