{{- if .Values.resources.computeDomains.enabled }}
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ include "name" . }}-controller, namespace: {{ include "namespace" . }}, labels: { {{ include "labels" . }} }}
spec:
  selector: {matchLabels: { {{ include "name" . }}-component: controller}}
  template:
    metadata: {labels: { {{ include "podLabels" . }}, {{ include "name" . }}-component: controller}}
    spec:
      {{- pick .Values.controller "priorityClassName" "nodeSelector" "affinity" "tolerations" | toYaml | nindent 6 }}
      containers:
        - {name: compute-domain, image: {{ include "image" . | quote }}, command: [compute-domain-controller]}
{{- end }}
