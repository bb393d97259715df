{{- $plugin := .Values.kubeletPlugin }}
{{- $root := .Values.nvidiaDriverRoot }}
{{- $containers := list }}
{{- if .Values.resources.computeDomains.enabled }}
{{- $containers = append $containers (merge (dict "name" "compute-domains" "program" "compute-domain-kubelet-plugin") $plugin.containers.computeDomains) }}
{{- end }}
{{- if .Values.resources.gpus.enabled }}
{{- $containers = append $containers (merge (dict "name" "gpus" "program" "gpu-kubelet-plugin") $plugin.containers.gpus) }}
{{- end }}
{{- if $containers }}
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: {{ include "name" . }}-kubelet-plugin, namespace: {{ include "namespace" . }}, labels: { {{ include "labels" . }} }}
spec:
  selector: {matchLabels: { {{ include "name" . }}-component: kubelet-plugin}}
  updateStrategy: {{ toJson $plugin.updateStrategy }}
  template:
    metadata:
      labels: { {{ include "podLabels" . }}, {{ include "name" . }}-component: kubelet-plugin}
      {{- with $plugin.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "account" . }}
      {{- range $key, $value := merge (pick $plugin "priorityClassName" "nodeSelector" "affinity" "tolerations") (pick .Values "imagePullSecrets") }}
      {{- if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      initContainers:
        - name: init-container
          image: {{ include "image" . }}
          securityContext: {privileged: true}
          command: [bash, /usr/bin/kubelet-plugin-prestart.sh]
          env:
            - {name: NVIDIA_DRIVER_ROOT, value: {{ quote $root }}}
            - {name: NVIDIA_VISIBLE_DEVICES, value: void}
          volumeMounts:
            - name: driver-root-parent
              mountPath: /driver-root-parent
              {{ eq $root "/" | ternary "readOnly: true" "mountPropagation: HostToContainer" }}
      containers:
        {{- range $containers }}
        - name: {{ .name }}
          image: {{ include "image" $ }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          securityContext: {{ toJson .securityContext }}
          resources: {{ toJson .resources }}
          command: [bash, -c]
          args:
            - |-
              # Upstream's script can mask the driver's parameters before it starts the program.
              {{ .program }} -v $(LOG_VERBOSITY)
          {{- if gt (int .healthcheckPort) 0 }}
          startupProbe: {grpc: {port: {{ .healthcheckPort }}, service: liveness}, periodSeconds: 1, timeoutSeconds: 10, failureThreshold: 600}
          livenessProbe: {grpc: {port: {{ .healthcheckPort }}, service: liveness}, periodSeconds: 30, timeoutSeconds: 10}
          {{- end }}
          env:
            - {name: LOG_VERBOSITY, value: {{ quote $.Values.logVerbosity }}}
            - {name: NVIDIA_DRIVER_ROOT, value: {{ quote $root }}}
            - {name: NVIDIA_VISIBLE_DEVICES, value: void}
            - {name: NVIDIA_MIG_CONFIG_DEVICES, value: all}
            - {name: CDI_ROOT, value: /var/run/cdi}
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: KUBELET_REGISTRAR_DIRECTORY_PATH, value: {{ quote $plugin.kubeletRegistrarDirectoryPath }}}
            - {name: KUBELET_PLUGINS_DIRECTORY_PATH, value: {{ quote $plugin.kubeletPluginsDirectoryPath }}}
            {{- with .healthcheckPort }}
            - {name: HEALTHCHECK_PORT, value: {{ quote . }}}
            {{- end }}
            {{- with $.Values.nvidiaCDIHookPath }}
            - {name: NVIDIA_CDI_HOOK_PATH, value: {{ quote . }}}
            {{- end }}
            {{- with $.Values.featureGates }}
            - {name: FEATURE_GATES, value: "{{ range $gate, $on := . }}{{ $gate }}={{ $on }},{{ end }}"}
            {{- end }}
            {{- range .env }}
            - {{ toJson . }}
            {{- end }}
          volumeMounts:
            - {name: plugins-registry, mountPath: {{ quote $plugin.kubeletRegistrarDirectoryPath }}}
            - {name: plugins, mountPath: {{ quote $plugin.kubeletPluginsDirectoryPath }}, mountPropagation: Bidirectional}
            - {name: cdi, mountPath: /var/run/cdi}
            - {name: driver-root, mountPath: /driver-root, mountPropagation: HostToContainer, readOnly: {{ ne .name "gpus" }}}
        {{- end }}
      volumes:
        - {name: plugins-registry, hostPath: {path: {{ quote $plugin.kubeletRegistrarDirectoryPath }}}}
        - {name: plugins, hostPath: {path: {{ quote $plugin.kubeletPluginsDirectoryPath }}}}
        - {name: cdi, hostPath: {path: /var/run/cdi}}
        - {name: driver-root-parent, hostPath: {path: {{ clean $root | dir | quote }}, type: DirectoryOrCreate}}
        - {name: driver-root, hostPath: {path: {{ quote $root }}, type: DirectoryOrCreate}}
{{- end }}
