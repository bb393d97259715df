{{- $v := .Values }}
{{- $app := $v.nameOverride | default .Chart.Name }}
{{- $name := $v.fullnameOverride | default (ternary .Release.Name (printf "%s-%s" .Release.Name $app) (contains $app .Release.Name)) }}
{{- $selector := dict "app.kubernetes.io/name" $app "app.kubernetes.io/instance" .Release.Name }}
{{- $labels := merge (dict "helm.sh/chart" (printf "%s-%s" $app .Chart.Version) "app.kubernetes.io/version" .Chart.AppVersion) $selector }}
{{- $image := printf "%s:%s" $v.image.repository ($v.image.tag | default (printf "v%s" .Chart.AppVersion)) }}
{{- $configs := $v.config.name | default (ternary "" (printf "%s-configs" $name) (empty $v.config.map)) }}
{{- /* What the values leave open, a config map may turn on. */}}
{{- $mig := ne ($v.migStrategy | default (ternary "none" "unknown" (empty $configs))) "none" }}
{{- $markers := contains "volume-mounts" ($v.deviceListStrategy | default (ternary "" "volume-mounts" (empty $configs))) }}
{{- if and (eq .Release.Namespace "default") (not $v.allowDefaultNamespace) }}
{{- fail "The default namespace needs allowDefaultNamespace=true." }}
{{- end }}
{{- if and $v.config.name $v.config.map }}
{{- fail "Set config.name or config.map, not both." }}
{{- end }}
{{- if and (gt (len $v.config.map) 1) (not $v.config.default) (not (hasKey $v.config.map "default")) (not (has "empty" $v.config.fallbackStrategies)) }}
{{- fail "Several configs need a default one." }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $name }}-service-account, labels: {{ toJson $labels }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ $name }}-role, labels: {{ toJson $labels }}}
rules: [{apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ $name }}-role-binding, labels: {{ toJson $labels }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-role}
subjects: [{kind: ServiceAccount, name: {{ $name }}-service-account, namespace: {{ .Release.Namespace }}}]
{{- if $v.config.map }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ $configs }}, labels: {{ toJson $labels }}}
data: {{ toJson $v.config.map }}
{{- end }}
{{- if $v.devicePlugin.enabled }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: {{ $name }}, labels: {{ toJson $labels }}}
spec:
  selector: {matchLabels: {{ toJson $selector }}}
  updateStrategy: {{ toJson $v.updateStrategy }}
  template:
    metadata:
      labels: {{ toJson $selector }}
      {{- $checksum := ternary dict (dict "checksum/config" (toJson $v.config.map | sha256sum)) (empty $v.config.map) }}
      annotations: {{ merge dict ($v.podAnnotations | default dict) $checksum | toJson }}
    spec:
      serviceAccountName: {{ $name }}-service-account
      {{- range $key := list "priorityClassName" "runtimeClassName" "imagePullSecrets" "nodeSelector" "affinity" "tolerations" }}
      {{- with get $v $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      securityContext: {{ $v.podSecurityContext | default dict | toJson }}
      {{- if $configs }}
      initContainers:
        - name: nvidia-device-plugin-init
          image: {{ $image }}
          command: [config-manager]
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: NODE_LABEL, value: nvidia.com/device-plugin.config}
            - {name: CONFIG_FILE_SRCDIR, value: /available-configs}
            - {name: CONFIG_FILE_DST, value: /config/config.yaml}
            - {name: DEFAULT_CONFIG, value: {{ quote $v.config.default }}}
            - {name: FALLBACK_STRATEGIES, value: {{ join "," $v.config.fallbackStrategies | quote }}}
          volumeMounts:
            - {name: available-configs, mountPath: /available-configs}
            - {name: config, mountPath: /config}
      {{- end }}
      containers:
        - name: nvidia-device-plugin-ctr
          image: {{ $image }}
          imagePullPolicy: {{ $v.image.pullPolicy }}
          command: [nvidia-device-plugin]
          resources: {{ $v.resources | default dict | toJson }}
          env:
            {{- $strings := dict "MPS_ROOT" $v.mps.root "MIG_STRATEGY" $v.migStrategy "DEVICE_LIST_STRATEGY" $v.deviceListStrategy "DEVICE_ID_STRATEGY" $v.deviceIDStrategy "NVIDIA_DRIVER_ROOT" $v.nvidiaDriverRoot "NVIDIA_DEV_ROOT" $v.nvidiaDevRoot "NVIDIA_CDI_HOOK_PATH" $v.cdi.nvidiaHookPath "CDI_FEATURE_FLAGS" $v.cdi.featureFlags }}
            {{- range $key, $value := $strings }}
            {{- if typeIs "string" $value }}
            - {name: {{ $key }}, value: {{ quote $value }}}
            {{- end }}
            {{- end }}
            {{- range $key, $value := dict "FAIL_ON_INIT_ERROR" $v.failOnInitError "PASS_DEVICE_SPECS" $v.compatWithCPUManager }}
            {{- if typeIs "bool" $value }}
            - {name: {{ $key }}, value: {{ quote $value }}}
            {{- end }}
            {{- end }}
            {{- if $configs }}
            - {name: CONFIG_FILE, value: /config/config.yaml}
            {{- end }}
            {{- if $mig }}
            - {name: NVIDIA_MIG_MONITOR_DEVICES, value: all}
            {{- end }}
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: "compute,utility"}
          {{- if $v.securityContext }}
          securityContext: {{ toJson $v.securityContext }}
          {{- else if $v.compatWithCPUManager }}
          securityContext: {privileged: true}
          {{- else if or $mig $markers }}
          securityContext: {capabilities: {add: [SYS_ADMIN]}}
          {{- else }}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          {{- end }}
          volumeMounts:
            - {name: kubelet-device-plugins-dir, mountPath: /var/lib/kubelet/device-plugins}
            - {name: mps-shm, mountPath: /dev/shm}
            - {name: mps-root, mountPath: /mps}
            - {name: cdi-root, mountPath: /var/run/cdi}
            {{- if typeIs "string" $v.nvidiaDriverRoot }}
            - {name: driver-root, mountPath: /driver-root, readOnly: true}
            {{- end }}
            {{- if $configs }}
            - {name: config, mountPath: /config}
            {{- end }}
      volumes:
        - {name: kubelet-device-plugins-dir, hostPath: {path: /var/lib/kubelet/device-plugins, type: Directory}}
        - {name: mps-root, hostPath: {path: {{ $v.mps.root }}, type: DirectoryOrCreate}}
        - {name: mps-shm, hostPath: {path: {{ $v.mps.root }}/shm}}
        - {name: cdi-root, hostPath: {path: /var/run/cdi, type: DirectoryOrCreate}}
        {{- if typeIs "string" $v.nvidiaDriverRoot }}
        - {name: driver-root, hostPath: {path: {{ quote $v.nvidiaDriverRoot }}, type: Directory}}
        {{- end }}
        {{- if $configs }}
        - {name: available-configs, configMap: {name: {{ $configs }}}}
        - {name: config, emptyDir: {}}
        {{- end }}
{{- end }}
