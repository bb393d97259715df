---
nvidiaDriverRoot: /
nvidiaCDIHookPath: ""
nameOverride: ""
fullnameOverride: ""
namespaceOverride: ""
allowDefaultNamespace: false
gpuResourcesEnabledOverride: false
resourceApiVersion: ""
featureGates: {}
logVerbosity: "4"
imagePullSecrets: []
image:
  repository: registry.k8s.io/dra-driver-nvidia/dra-driver-nvidia-gpu
  pullPolicy: IfNotPresent
  tag: ""
resources:
  gpus: {enabled: true}
  computeDomains:
    enabled: true
    imex: {mode: driverManaged, isolation: domain}
controller:
  priorityClassName: system-node-critical
  nodeSelector: {}
  tolerations:
    - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
    - {key: node-role.kubernetes.io/master, operator: Exists, effect: NoSchedule}
    - {key: CriticalAddonsOnly, operator: Exists}
kubeletPlugin:
  priorityClassName: system-node-critical
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 100%}
  podAnnotations: {}
  nodeSelector: {}
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  kubeletRegistrarDirectoryPath: /var/lib/kubelet/plugins_registry
  kubeletPluginsDirectoryPath: /var/lib/kubelet/plugins
  containers:
    computeDomains: {env: [], securityContext: {privileged: true}, resources: {}, healthcheckPort: 51515}
    gpus: {env: [], securityContext: {privileged: true}, resources: {}, healthcheckPort: 51516}
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions: [{key: feature.node.kubernetes.io/pci-10de.present, operator: In, values: ["true"]}]
          - matchExpressions: [{key: feature.node.kubernetes.io/pci-0302_10de.present, operator: In, values: ["true"]}]
          - matchExpressions: [{key: feature.node.kubernetes.io/pci-0300_10de.present, operator: In, values: ["true"]}]
          - matchExpressions: [{key: feature.node.kubernetes.io/cpu-model.vendor_id, operator: In, values: [NVIDIA]}]
          - matchExpressions: [{key: nvidia.com/gpu.present, operator: In, values: ["true"]}]
