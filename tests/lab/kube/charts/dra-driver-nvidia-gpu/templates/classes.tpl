{{- $classes := list }}
{{- if .Values.resources.gpus.enabled }}
{{- range $name, $type := dict "gpu" "gpu" "mig" "mig" "vfio.gpu" "vfio" }}
{{- $classes = append $classes (dict "name" $name "driver" "gpu.nvidia.com" "type" $type) }}
{{- end }}
{{- end }}
{{- if .Values.resources.computeDomains.enabled }}
{{- $classes = append $classes (dict "name" "compute-domain-default-channel" "driver" "compute-domain.nvidia.com" "type" "channel") }}
{{- if ne .Values.resources.computeDomains.imex.mode "hostManaged" }}
{{- $classes = append $classes (dict "name" "compute-domain-daemon" "driver" "compute-domain.nvidia.com" "type" "daemon") }}
{{- end }}
{{- end }}
{{- range $classes }}
---
apiVersion: {{ include "api" $ }}
kind: DeviceClass
metadata: {name: {{ .name }}.nvidia.com}
spec:
  selectors:
    - cel: {expression: "device.driver == '{{ .driver }}' && device.attributes['{{ .driver }}'].type == '{{ .type }}'"}
  {{- if and (eq .type "gpu") (eq (include "api" $) "resource.k8s.io/v1") }}
  extendedResourceName: nvidia.com/gpu
  {{- end }}
{{- end }}
