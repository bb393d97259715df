---
argument_specs:
  main:
    short_description: Settings that all roles share
    description: >-
      Holds and checks the variables that every role of this collection reads. The other roles depend on it, so a play
      need not name it. It makes no call to a node.
    author: The gpunode.provision maintainers (@gpunode)
    options:
      gpu_workload:
        description: >-
          What the GPUs are for. auto keeps what the node has; a new node is for containers, unless it has settings for a
          vGPU host. The site playbook switches a node that has another workload.
        type: str
        choices: [auto, container, vm-vgpu, vm-passthrough]
        default: auto
      gpu_allow_reboot:
        description: Whether a node may be rebooted where nothing else makes its GPUs usable, or finishes its upgrade.
        type: bool
        default: false
      gpu_reboot_timeout:
        description: Seconds to wait for a node that reboots.
        type: int
        default: 1800
      gpu_allow_disruption:
        description: Whether a restart or reboot may stop containers, users of a GPU or a control plane.
        type: bool
        default: false
      gpu_expected_count:
        description: >-
          How many GPUs a node must have, counting those that it passes through. With fewer, C(site), C(verify) and
          C(doctor) fail. C(site) records it on the node, for C(gpu-node doctor) and the health check. Unset keeps the
          earlier value, and V(0) removes it.
        type: int
        default: null
      gpu_machine_image:
        description: >-
          Whether a machine with no GPU is prepared as an image, whose nodes finish themselves at their first boot.
          It has no effect on a node that has GPUs, or has had any.
        type: bool
        default: false
      gpu_machine_image_fabric:
        description: What the machines of that image need. V(nvswitch) is the fabric manager, and V(nvlsm) adds NVLSM.
        type: str
        choices: [none, nvswitch, nvlsm]
        default: none
      gpu_allow_transient:
        description: >-
          Whether a node with Container-Optimized OS may be set up over SSH, although its next boot wipes that.
          The playbook gke_cos makes a set-up that lasts. It also allows layouts and bindings on a node without systemd.
        type: bool
        default: false
      gpu_serial:
        description: >-
          How many nodes the playbooks site, upgrade and uninstall disturb at a time after the first; a number or a percentage.
        type: str
        default: 1
      gpu_iommu_kernel_args:
        description: >-
          Kernel arguments that are added together with C(intel_iommu=on), on a node that needs that one. Unset keeps
          the earlier value, at first C(iommu=pt).
        type: list
        elements: str
        default: null
      gpu_cdi_spec_dirs:
        description: >-
          The folders in which runtimes look for CDI specs, lowest priority first. Unset keeps the earlier value. At
          first, or if the list is empty, the spec goes by /etc/cdi and /var/run/cdi, and each runtime has its own
          setting.
        type: list
        elements: str
        default: null
      gpu_device_list_strategy:
        description: >-
          How a device plugin passes GPUs to pods. The handler's annotations, the runtime's settings, the spec's device
          names and the Helm values follow from it. auto keeps the strategy of a running plugin, else takes the best
          that all nodes support.
        type: str
        choices: [auto, cdi-cri, cdi-annotations, envvar, volume-mounts]
        default: auto
      gpu_strict_allocation:
        description: >-
          Whether NVIDIA's runtime ignores NVIDIA_VISIBLE_DEVICES in unprivileged containers, so that a pod cannot take
          a GPU that it was not allocated. Unset keeps an earlier choice, and without one a node with a kubelet is
          strict.
        type: bool
        default: null
      gpu_kubeconfig:
        description: The kubeconfig, as a path on gpu_kube_host. Empty means kubectl's own choice.
        type: str
        default: ""
      gpu_kube_context:
        description: The context in that kubeconfig. Empty means the current one.
        type: str
        default: ""
      gpu_kube_host:
        description: The inventory host on which kubectl and helm run. Empty means the controller.
        type: str
        default: ""
      gpu_kube_become:
        description: Whether kubectl and helm run as root, as a kubeconfig under /etc needs.
        type: bool
        default: false
      gpu_kube_node_name:
        description: This host's name in the cluster. Empty finds it by boot id, else by host name.
        type: str
        default: ""
      gpu_kubectl:
        description: The command for kubectl, such as `k3s kubectl` or `oc`.
        type: str
        default: kubectl
      gpu_helm:
        description: The command for helm.
        type: str
        default: helm
      gpu_image_mirrors:
        description: >-
          For each registry, such as docker.io, what to put in its place in the names of images. Unset keeps the mirrors
          of a Helm release or a GKE pool, and an empty dictionary removes them.
        type: dict
        default: null
      gpu_image_archives:
        description: Files on the node with container images, which the playbook site loads into kubelet's containerd.
        type: list
        elements: str
        default: []
      gpu_proxy:
        description: The HTTP proxy through which nodes download packages, keys, driver files and images.
        type: str
        default: ""
        no_log: true
      gpu_no_proxy:
        description: The hosts and domains that are reached without it.
        type: list
        elements: str
        default: []
