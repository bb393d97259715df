{{- if .Values.namespace }}
{{- fail "Setting an explicit 'namespace' is no longer supported. Use --namespace." }}
{{- end }}
{{- if and (eq .Release.Namespace "default") (not .Values.namespaceOverride) (not .Values.allowDefaultNamespace) }}
{{- fail "Running in the 'default' namespace is not recommended. Set 'allowDefaultNamespace=true' to bypass this error." }}
{{- end }}
{{- if and .Values.resources.gpus.enabled (not .Values.gpuResourcesEnabledOverride) }}
{{- fail "With 'resources.gpus.enabled=true' the driver cannot share a node with the device plugin. Confirm with 'gpuResourcesEnabledOverride=true'." }}
{{- end }}
{{- if .Values.nvidiaCtkPath }}
{{- fail "Setting a user-defined nvidiaCtkPath is no longer supported." }}
{{- end }}
{{- if not (include "api" .) }}
{{- fail "No supported resource.k8s.io API version found in the cluster." }}
{{- end }}
{{- if .Values.resources.computeDomains.enabled }}
{{- $imex := .Values.resources.computeDomains.imex }}
{{- if not (has $imex.mode (list "driverManaged" "hostManaged")) }}
{{- fail (printf "unknown resources.computeDomains.imex.mode %q" $imex.mode) }}
{{- end }}
{{- if and (eq $imex.mode "hostManaged") (not .Values.featureGates.HostManagedIMEXDaemon) }}
{{- fail "resources.computeDomains.imex.mode=hostManaged requires featureGates.HostManagedIMEXDaemon=true" }}
{{- end }}
{{- if not (has $imex.isolation (list "" "domain")) }}
{{- fail (printf "resources.computeDomains.imex.isolation=%s is not supported" $imex.isolation) }}
{{- end }}
{{- end }}
