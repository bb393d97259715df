---
minor_changes:
  - gpu_verify - Devices share test containers, so 8 GPUs take 6 containers and 112 MIG devices take 14. A device that is in
    doubt is then tried alone, and a failure names the MIG device.
  - gpu_verify - Once one device has opened a context, CUDA counts as hung on another after a quarter of ``timeout`` without
    any answer. While a GPU hangs NVML, containers get an eighth of ``timeout``, and only the first handler is tried.
bugfixes:
  - gpu_verify - On a node without containers, one hung GPU no longer fails the others.
