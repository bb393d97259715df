{{- define "name" }}{{ .Values.nameOverride | default .Chart.Name }}{{ end }}
{{- define "namespace" }}{{ .Values.namespaceOverride | default .Release.Namespace }}{{ end }}
{{- define "image" }}{{ .Values.image.repository }}:{{ .Values.image.tag | default (print "v" .Chart.AppVersion) }}{{ end }}

{{- define "account" }}
{{- $name := include "name" . }}
{{- $full := contains $name .Release.Name | ternary .Release.Name (print .Release.Name "-" $name) }}
{{- .Values.fullnameOverride | default $full | trunc 63 | trimSuffix "-" }}-service-account-kubeletplugin
{{- end }}

{{- define "podLabels" -}}
app.kubernetes.io/name: {{ include "name" . }}, app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "labels" -}}
{{ include "podLabels" . }}, helm.sh/chart: {{ include "name" . }}-{{ .Chart.Version }}, app.kubernetes.io/version: {{ quote .Chart.AppVersion }}
{{- end }}

{{- define "api" }}
{{- $api := .Values.resourceApiVersion }}
{{- range list "resource.k8s.io/v1" "resource.k8s.io/v1beta2" "resource.k8s.io/v1beta1" }}
{{- if and (not $api) ($.Capabilities.APIVersions.Has .) }}{{ $api = . }}{{ end }}
{{- end }}
{{- $api }}
{{- end }}
