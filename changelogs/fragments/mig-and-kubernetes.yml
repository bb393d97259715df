---
minor_changes:
  - >-
    MIG and Kubernetes - These are refused before any change, and named by the doctor: HAMi on GPUs in MIG mode; compute
    instances such as ``1c.3g.20gb`` under the MIG strategy ``mixed``; and strict allocation under a plugin that lacks
    ``CAP_SYS_ADMIN``.
  - >-
    MIG and Kubernetes - ``gke_cos`` refuses its installer on confidential and vGPU pools, gives A4X pools the latest
    driver, and keeps NVIDIA's plugin off HAMi's nodes.
bugfixes:
  - >-
    MIG and Kubernetes - Where ``nvidia-cdi-refresh.service`` keeps the spec, a change of the GPUs fails if that unit
    cannot make the spec again.
  - >-
    MIG and Kubernetes - A change of MIG mode on an HGX or DGX A100 keeps the fabric manager running. NVSM and
    ``dcgm-exporter.service`` are paused like DCGM.
  - >-
    MIG and Kubernetes - A running plugin's strategies are also read from its ConfigMap. One that names none counts as
    ``envvar``, as does that of GPU Operator 25.3.
  - >-
    MIG and Kubernetes - NVIDIA's plugin is privileged where SELinux confines pods. A containerd 2 without the switch
    ``enable_cdi`` counts as having CDI on.
