"""Documentation of the modules that work on a cluster. Private to this collection."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  kubeconfig:
    description: The kubeconfig, on the host that runs the module. By default kubectl's own choice.
    type: path
  context:
    description: The context in it. By default the current one.
    type: str
  kubectl:
    description: The command for kubectl, such as C(k3s kubectl) or C(oc).
    type: str
    default: kubectl
  image_mirrors:
    description:
      - For each registry, or folder in one, what to put in its place in the names of images.
      - Unset keeps the mirrors of our Helm release or of a GKE pool.
    type: dict
"""

    NODES = r"""
options:
  nodes:
    description: The inventory's GPU hosts.
    type: list
    elements: dict
    default: []
    suboptions:
      host:
        description: Its name in the inventory.
        type: str
        required: true
      info:
        description: The C(node) that M(gpunode.provision.kubernetes_node_info) returned for it.
        type: dict
        required: true
      name:
        description: Its name in the cluster. By default it is found by boot id, else by host name.
        type: str
      labels:
        description: More labels for it. Unset keeps those of an earlier run.
        type: dict
      taints:
        description: Taints for it, each as C(key=value:Effect) or a dictionary of those three. Unset keeps ours.
        type: list
        elements: raw
      planned:
        description:
          - What earlier tasks would change on it, which the C(nvidia_kubernetes) role counts as done in check mode.
          - C(mig) is the C(gpus) that M(gpunode.provision.mig) returned, and C(toolkit_version) the version asked for.
          - C(strict) says that the play will make the node strict if it is not yet, as C(site) does.
        type: dict
"""

    HELM = r"""
options:
  install:
    description: Whether to install or upgrade the chart. Otherwise its values are only returned.
    type: bool
    default: false
  helm:
    description: The command for helm.
    type: str
    default: helm
  chart:
    description:
      - A mirror of the chart's repository, an C(oci://) reference, or a path on the host that runs the module.
      - Unset keeps that of our release, and an empty string means the chart's own repository.
    type: str
  chart_version:
    description: The chart's version. Unset keeps the installed one, and an empty string means the pinned one.
    type: str
  release:
    description: The release's name. By default that of our release, or else the chart's.
    type: str
  namespace:
    description: The release's namespace. By default that of our release, or else the usual one for the chart.
    type: str
  helm_values:
    description: More values. One that contradicts the strategy or the nodes is refused. Unset keeps earlier ones.
    type: dict
  take_over:
    description: Whether to replace the values of a release that was not made from ours. By default it is not.
    type: bool
"""

    STRATEGY = r"""
options:
  strategy:
    description: The device list strategy. V(auto) keeps a running plugin's, else takes the best that all nodes support.
    type: str
    choices: [auto, cdi-cri, cdi-annotations, envvar, volume-mounts]
    default: auto
  strict_allocation:
    description:
      - Whether the nodes are to ignore C(NVIDIA_VISIBLE_DEVICES) in containers that lack C(CAP_SYS_ADMIN).
        By default they are, unless an earlier run was told otherwise.
    type: bool
  mig_strategy:
    description: V(auto) keeps a running plugin's V(single) or V(mixed), else is V(mixed) if a GPU is in MIG mode.
    type: str
    choices: [auto, none, single, mixed]
    default: auto
  sharing:
    description: How pods share one GPU. Unset keeps what the plugin has, which at first is V(none).
    type: str
    choices: [none, time-slicing, mps]
  replicas:
    description: How many pods share it. Unset keeps the number, which at first is V(2).
    type: int
  rename_shared:
    description: Whether shared GPUs are offered as C(nvidia.com/gpu.shared). Unset keeps that, at first V(false).
    type: bool
"""

    CONSUMERS = r"""
options:
  nodes:
    description: The inventory's GPU hosts.
    type: list
    elements: dict
    required: true
    suboptions:
      host:
        description: Its name in the inventory.
        type: str
        required: true
      info:
        description: The C(node) that M(gpunode.provision.kubernetes_node_info) returned for it.
        type: dict
        required: true
      gpus:
        description: The C(node) that M(gpunode.provision._gpu_consumers_info) returned for it.
        type: dict
        required: true
      name:
        description: Its name in the cluster. By default it is found by boot id, else by host name.
        type: str
      workload:
        description: What it is for. V(auto) is what it has.
        type: str
        choices: [auto, container, vm-vgpu, vm-passthrough]
        default: auto
      slurm_name:
        description: Its name in Slurm. Unset keeps what the folder was last given, and empty means its short host name.
        type: str
  device_plugin:
    description: >-
      Who offers mdevs and whole GPUs to KubeVirt, the GPU Operator's sandbox device plugin or KubeVirt itself.
      V(auto) is KubeVirt in a cluster that is seen to have no GPU Operator, and otherwise the Operator.
      Unset keeps what an output folder was last given, and is otherwise V(auto).
    type: str
    choices: [auto, operator, kubevirt]
"""

    CONSUMER_FILES = r"""
options:
  output_dir:
    description: The folder for the files, on the host that runs the module.
    type: path
    required: true
  resource_names:
    description:
      - KubeVirt resource names, by PCI device id or vGPU type, in place of those that are worked out.
      - Where this is unset, M(gpunode.provision._gpu_consumers) keeps those that the folder was last given.
    type: dict
"""
