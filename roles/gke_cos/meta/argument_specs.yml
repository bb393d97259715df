---
argument_specs:
  main:
    short_description: Set up a GKE pool on Container-Optimized OS for HAMi or NVIDIA's plugin
    description: >-
      Checks the pool, applies the DaemonSets that install the driver and set up each node at each boot, writes or
      installs Helm values, and proves every node. It needs only cluster access.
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
        description: Whose chart the values are for. V(auto) is V(hami), except where a pool is partitioned.
        type: str
        choices: [auto, hami, nvidia]
        default: auto
      gke_cos_install:
        description: Whether to install or upgrade the chart.
        type: bool
        default: false
      gke_cos_chart:
        description: >-
          A mirror of the chart's repository, an oci:// reference, or a path on gpu_kube_host. Empty means the chart's
          own repository.
        type: str
        default: ""
      gke_cos_chart_version:
        description: The chart's version. Empty means the pinned one.
        type: str
        default: ""
      gke_cos_release:
        description: The release's name. Empty means the chart's.
        type: str
        default: ""
      gke_cos_namespace:
        description: The namespace of the DaemonSets and of the release.
        type: str
        default: gpu-node
      gke_cos_values:
        description: More Helm values. One that contradicts the strategy or the nodes is refused.
        type: dict
        default: {}
      gke_cos_take_over:
        description: Whether to replace somebody else's release or handler of the same name.
        type: bool
        default: false
      gke_cos_output_dir:
        description: A folder on the controller for the manifests and the Helm values.
        type: str
        default: ""
      gke_cos_driver:
        description: >-
          Whether to run Google's installer. auto does unless another DaemonSet, such as GKE's, runs it there.
        type: str
        choices: [auto, installer, external]
        default: auto
      gke_cos_driver_version:
        description: For the installer; default, latest, a branch or a version. A node changes at its next boot.
        type: str
        default: ""
      gke_cos_images:
        description: Images in place of python, toolkit, installer, partitioner or pause.
        type: dict
        default: {}
      gke_cos_mig_strategy:
        description: auto keeps a running plugin's single or mixed, else is mixed if a pool is partitioned.
        type: str
        choices: [auto, none, single, mixed]
        default: auto
      gke_cos_sharing:
        description: How pods share one GPU under NVIDIA's plugin.
        type: str
        choices: [none, time-slicing, mps]
        default: none
      gke_cos_replicas:
        description: How many pods share it.
        type: int
        default: 2
      gke_cos_rename_shared:
        description: Whether shared GPUs are offered as nvidia.com/gpu.shared.
        type: bool
        default: false
      gke_cos_allow_empty:
        description: Whether to go on, unchecked, when the pool has no node.
        type: bool
        default: false
      gke_cos_timeout:
        description: Seconds to wait for one more node to become Ready, for the plugin, and for the test pods.
        type: int
        default: 900
      gke_cos_verify:
        description: Whether to run a pod on every node. auto does where the pool has nodes and a device plugin.
        type: str
        choices: [auto, always, never]
        default: auto
