---
requires_ansible: ">=2.18.0"

# One action plugin delivers the libraries for every module.
plugin_routing:
  modules:
    _strict_allocation:
      action_plugin: gpunode.provision.gpu_node
    cdi_info:
      action_plugin: gpunode.provision.gpu_node
    cdi_spec:
      action_plugin: gpunode.provision.gpu_node
    containerd_runtime:
      action_plugin: gpunode.provision.gpu_node
    crio_runtime:
      action_plugin: gpunode.provision.gpu_node
    docker_runtime:
      action_plugin: gpunode.provision.gpu_node
    gpu_driver:
      action_plugin: gpunode.provision.gpu_node
    gpu_facts:
      action_plugin: gpunode.provision.gpu_node
    gpu_images:
      action_plugin: gpunode.provision.gpu_node
    gpu_toolkit:
      action_plugin: gpunode.provision.gpu_node
    gpu_uninstall:
      action_plugin: gpunode.provision.gpu_node
    gpu_upgrade:
      action_plugin: gpunode.provision.gpu_node
    gpu_verify:
      action_plugin: gpunode.provision.gpu_node
    k3s_runtime:
      action_plugin: gpunode.provision.gpu_node
    podman_cdi_info:
      action_plugin: gpunode.provision.gpu_node
    runtime_settings:
      action_plugin: gpunode.provision.gpu_node
    runtime_snippet:
      action_plugin: gpunode.provision.gpu_node
    gpu_cluster:
      action_plugin: gpunode.provision.gpu_node
    gpu_drain:
      action_plugin: gpunode.provision.gpu_node
    gpu_slurm_drain:
      action_plugin: gpunode.provision.gpu_node
    gpu_cluster_verify:
      action_plugin: gpunode.provision.gpu_node
    kubernetes_node_info:
      action_plugin: gpunode.provision.gpu_node
    gke_cos_pool:
      action_plugin: gpunode.provision.gpu_node
    gpu_workload:
      action_plugin: gpunode.provision.gpu_node
    gpu_iommu:
      action_plugin: gpunode.provision.gpu_node
    mig:
      action_plugin: gpunode.provision.gpu_node
    vgpu:
      action_plugin: gpunode.provision.gpu_node
    vfio:
      action_plugin: gpunode.provision.gpu_node
    vgpu_manager:
      action_plugin: gpunode.provision.gpu_node
    vgpu_guest:
      action_plugin: gpunode.provision.gpu_node
    gpu_consumers:
      action_plugin: gpunode.provision.gpu_node
    gpu_consumers_info:
      action_plugin: gpunode.provision.gpu_node
    gpu_cluster_workloads:
      action_plugin: gpunode.provision.gpu_node
    gpu_kubevirt_info:
      action_plugin: gpunode.provision.gpu_node
    gpu_openshift:
      action_plugin: gpunode.provision.gpu_node
    gpu_doctor:
      action_plugin: gpunode.provision.gpu_node
    gpu_cluster_doctor:
      action_plugin: gpunode.provision.gpu_node
    gpu_support_bundle:
      action_plugin: gpunode.provision.gpu_node
