---
requires_ansible: ">=2.18.0"

action_groups:
  cluster:
    - gke_cos_pool
    - gpu_cluster_verify
    - gpu_drain

# _deliver gives a module its libraries. _upload does that too, and uploads a driver's file. _gpu_plan builds on that.
plugin_routing:
  modules:
    _gpu_plan:
      action_plugin: gpunode.provision._gpu_plan
    _gpu_overview:
      action_plugin: gpunode.provision._deliver
    _gpu_node:
      action_plugin: gpunode.provision._deliver
    _gpu_dra_link:
      action_plugin: gpunode.provision._deliver
    _gpu_draining:
      action_plugin: gpunode.provision._deliver
    _gpu_imex:
      action_plugin: gpunode.provision._deliver
    _gpu_health:
      action_plugin: gpunode.provision._deliver
    _strict_allocation:
      action_plugin: gpunode.provision._deliver
    cdi_info:
      action_plugin: gpunode.provision._deliver
    cdi_spec:
      action_plugin: gpunode.provision._deliver
    containerd_runtime:
      action_plugin: gpunode.provision._deliver
    crio_runtime:
      action_plugin: gpunode.provision._deliver
    docker_runtime:
      action_plugin: gpunode.provision._deliver
    gpu_accept:
      action_plugin: gpunode.provision._deliver
    gpu_driver:
      action_plugin: gpunode.provision._upload
    gpu_facts:
      action_plugin: gpunode.provision._deliver
    gpu_images:
      action_plugin: gpunode.provision._deliver
    gpu_toolkit:
      action_plugin: gpunode.provision._deliver
    _gpu_repair:
      action_plugin: gpunode.provision._deliver
    _gpu_uninstall:
      action_plugin: gpunode.provision._deliver
    _gpu_upgrade:
      action_plugin: gpunode.provision._upload
    gpu_verify:
      action_plugin: gpunode.provision._deliver
    k3s_runtime:
      action_plugin: gpunode.provision._deliver
    podman_cdi_info:
      action_plugin: gpunode.provision._deliver
    _gpu_runtimes:
      action_plugin: gpunode.provision._deliver
    runtime_snippet:
      action_plugin: gpunode.provision._deliver
    _gpu_cluster:
      action_plugin: gpunode.provision._deliver
    gpu_drain:
      action_plugin: gpunode.provision._deliver
    gpu_slurm_drain:
      action_plugin: gpunode.provision._deliver
    gpu_cluster_verify:
      action_plugin: gpunode.provision._deliver
    kubernetes_node_info:
      action_plugin: gpunode.provision._deliver
    gke_cos_pool:
      action_plugin: gpunode.provision._deliver
    _gpu_workload:
      action_plugin: gpunode.provision._deliver
    gpu_iommu:
      action_plugin: gpunode.provision._deliver
    gpu_settings:
      action_plugin: gpunode.provision._deliver
    mig:
      action_plugin: gpunode.provision._deliver
    vgpu:
      action_plugin: gpunode.provision._deliver
    vfio:
      action_plugin: gpunode.provision._deliver
    vgpu_manager:
      action_plugin: gpunode.provision._upload
    vgpu_guest:
      action_plugin: gpunode.provision._upload
    _gpu_consumers:
      action_plugin: gpunode.provision._deliver
    _gpu_consumers_info:
      action_plugin: gpunode.provision._deliver
    _gpu_consumers_gres:
      action_plugin: gpunode.provision._deliver
    _gpu_cluster_workloads:
      action_plugin: gpunode.provision._deliver
    _gpu_move:
      action_plugin: gpunode.provision._deliver
    _gpu_kubevirt_info:
      action_plugin: gpunode.provision._deliver
    _gpu_openshift:
      action_plugin: gpunode.provision._deliver
    gpu_doctor:
      action_plugin: gpunode.provision._deliver
    _gpu_cluster_doctor:
      action_plugin: gpunode.provision._deliver
    gpu_support_bundle:
      action_plugin: gpunode.provision._deliver
