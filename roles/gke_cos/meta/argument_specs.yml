---
argument_specs:
  main:
    short_description: Set up a GKE pool on Container-Optimized OS for HAMi or NVIDIA's plugin
    description: >-
      Checks the pool, applies the DaemonSets that install the driver and set up each node at each boot, writes or
      installs Helm values, and verifies every node. It needs only cluster access. The variable C(gke_cos_result) has
      what the module gke_cos_pool returns.
    author: The gpunode.provision maintainers (@gpunode)
    options:
      gke_cos_pool:
        description: The node pool's name. It has to be set.
        type: str
        default: ""
      gke_cos_state:
        description: absent removes the pool's objects, and with the last pool those that all share.
        type: str
        choices: [present, absent]
        default: present
      gke_cos_plugin:
        description: >-
          One of auto, hami and nvidia. Whose chart the values are for. auto is hami, except where a pool is
          partitioned. Unset keeps the pool's choice, which at first is auto.
        type: str
        default: null
      gke_cos_install:
        description: Whether to install or upgrade the chart.
        type: bool
        default: false
      gke_cos_chart:
        description: >-
          A mirror of the chart's repository, an oci:// reference, or a path on gpu_kube_host. Unset keeps the
          release's, and empty means the chart's own repository.
        type: str
        default: null
      gke_cos_chart_version:
        description: The chart's version. Unset keeps the installed one, and empty means the pinned one.
        type: str
        default: null
      gke_cos_release:
        description: The release's name. By default that of our release, or else the chart's.
        type: str
        default: null
      gke_cos_namespace:
        description: >-
          The namespace of the DaemonSets and of the release. By default that of the pools that are set up, or else
          C(gpu-node).
        type: str
        default: null
      gke_cos_values:
        description: >-
          More Helm values. One that contradicts the strategy or the nodes is refused. Unset keeps those of an earlier
          run, and an empty dictionary removes them.
        type: dict
        default: null
      gke_cos_take_over:
        description: >-
          Whether to replace somebody else's release or handler of the same name. Unset keeps that for the handler,
          which a node gets anew at each boot.
        type: bool
        default: null
      gke_cos_output_dir:
        description: A folder on the controller for the manifests and the Helm values.
        type: str
        default: ""
      gke_cos_driver:
        description: >-
          One of auto, installer and external. Whether to run Google's installer. auto does unless another DaemonSet,
          such as GKE's, runs it there. Unset keeps the pool's choice, which at first is auto.
        type: str
        default: null
      gke_cos_driver_version:
        description: >-
          For the installer; default, latest, a branch or a version. A node changes at its next boot. Unset keeps the
          pool's version, and empty removes it.
        type: str
        default: null
      gke_cos_images:
        description: >-
          Images in place of python, toolkit, installer, partitioner or pause. Unset keeps the pool's, and an empty
          dictionary removes them.
        type: dict
        default: null
      gke_cos_mig_strategy:
        description: auto keeps a running plugin's single or mixed, else is mixed if a pool is partitioned.
        type: str
        choices: [auto, none, single, mixed]
        default: auto
      gke_cos_sharing:
        description: >-
          One of none, time-slicing and mps. How pods share one GPU under NVIDIA's plugin. Unset keeps what the plugin
          has, which at first is none.
        type: str
        default: null
      gke_cos_replicas:
        description: >-
          How many pods share one GPU. Unset keeps the number, which at first is 2.
        type: int
        default: null
      gke_cos_rename_shared:
        description: >-
          Whether shared GPUs are offered as nvidia.com/gpu.shared. Unset keeps that, and at first they are not.
        type: bool
        default: null
      gke_cos_allow_empty:
        description: Whether to go on, unchecked, when the pool has no node.
        type: bool
        default: false
      gke_cos_timeout:
        description: Seconds to wait for one more node to become Ready, for the plugin, and for the test pods.
        type: int
        default: 900
      gke_cos_verify:
        description: >-
          Whether to run pods on every node. Without a device plugin, auto verifies the handler alone, and always fails.
        type: str
        choices: [auto, always, never]
        default: auto
