---
argument_specs:
  main:
    short_description: Give a cluster its RuntimeClasses, node labels, and device plugin or DRA driver
    description: >-
      Makes the RuntimeClasses nvidia and nvidia-cdi, labels and taints the nodes, and writes or installs Helm values
      that agree with them. It runs kubectl and helm once for each cluster in the play. The variable
      C(nvidia_kubernetes_result) has changed, changes, strategy, runtime_class and dra_nodes, on the one host that
      acted for its cluster.
    author: The gpunode.provision maintainers (@gpunode)
    options:
      nvidia_kubernetes_apply:
        description: >-
          Whether to change the cluster that gpu_kubeconfig, gpu_kube_context or gpu_kube_host names. If not, only the
          files are written.
        type: bool
        default: true
      nvidia_kubernetes_output_dir:
        description: A folder on the controller for the manifests and the Helm values.
        type: str
        default: ""
      nvidia_kubernetes_plugin:
        description: >-
          One of nvidia, hami, operator and dra. Whose chart the values are for. operator is a GPU Operator that leaves
          driver and toolkit to us, and dra is NVIDIA's DRA driver. Only upgrade moves a working node to dra or back.
          Unset keeps what each node has, which at first is nvidia.
        type: str
        default: null
      nvidia_kubernetes_install:
        description: >-
          Whether to install or upgrade the chart. That is done only where its version or values differ.
        type: bool
        default: false
      nvidia_kubernetes_chart:
        description: >-
          A mirror of the chart's repository, an oci:// reference, or a path on gpu_kube_host. Unset keeps the
          release's, and empty means the chart's own repository.
        type: str
        default: null
      nvidia_kubernetes_chart_version:
        description: The chart's version. Unset keeps the installed one, and empty means the pinned one.
        type: str
        default: null
      nvidia_kubernetes_release:
        description: The release's name. By default that of our release, or else the chart's.
        type: str
        default: null
      nvidia_kubernetes_namespace:
        description: The release's namespace. By default that of our release, or else the usual one for the chart.
        type: str
        default: null
      nvidia_kubernetes_values:
        description: >-
          More Helm values, up to 32 levels deep. One that contradicts the strategy or the nodes is refused. A diff
          shows only their names, but the task's result has them whole. Unset keeps those of an earlier run, and an
          empty dictionary removes them.
        type: dict
        default: null
      nvidia_kubernetes_take_over:
        description: Whether to replace the values of a release that was not made from ours.
        type: bool
        default: false
      nvidia_kubernetes_mig_strategy:
        description: >-
          How the device plugin offers MIG devices. V(auto) keeps a running plugin's V(single) or V(mixed), and
          otherwise is V(mixed) if a GPU is in MIG mode.
        type: str
        choices: [auto, none, single, mixed]
        default: auto
      nvidia_kubernetes_sharing:
        description: >-
          How pods share one GPU, which is V(none), V(time-slicing) or V(mps). Time slicing sets no memory limits
          between pods. Unset keeps what the plugin has, which at first is V(none).
        type: str
        default: null
      nvidia_kubernetes_replicas:
        description: >-
          How many pods share one GPU. Unset keeps the number, which at first is 2.
        type: int
        default: null
      nvidia_kubernetes_rename_shared:
        description: >-
          Whether shared GPUs are offered as nvidia.com/gpu.shared. Unset keeps that, and at first they are not.
        type: bool
        default: null
      nvidia_kubernetes_discover_labels:
        description: >-
          Whether to set the labels of NVIDIA's feature discovery. Unset keeps that, and at first they are set.
        type: bool
        default: null
      nvidia_kubernetes_labels:
        description: >-
          More labels for this host's node. Unset keeps those of an earlier run, and an empty dictionary removes them.
        type: dict
        default: null
      nvidia_kubernetes_taints:
        description: >-
          Taints for this host's node, such as nvidia.com/gpu=present:NoSchedule. Unset keeps those of an earlier run,
          and an empty list removes them.
        type: list
        elements: raw
        default: null
