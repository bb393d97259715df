apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ include "account" . }}, namespace: {{ include "namespace" . }}, labels: { {{ include "labels" . }} }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ include "name" . }}-clusterrole-kubeletplugin}
rules:
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get, list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [get, list, watch, create, update, delete]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, update, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ include "name" . }}-clusterrole-binding-kubeletplugin}
subjects: [{kind: ServiceAccount, name: {{ include "account" . }}, namespace: {{ include "namespace" . }}}]
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "name" . }}-clusterrole-kubeletplugin}
