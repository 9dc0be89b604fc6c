{{- if .Values.collector.enabled }}
{{- if and (not .Values.worker.enabled) (has (toString .Values.collector.cluster) (list "default" "")) }}
{{- fail "Set collector.cluster: two clusters that send under one name would be advised as one" }}
{{- end }}
{{- $part := dict "root" . "part" "collector" "args" (list "collect" (printf "--cluster=%s" (toString .Values.collector.cluster)) "--host=0.0.0.0" "--port=8080") }}
{{- $account := printf "%s-collector" (include "kubetide.name" .) }}
{{- $role := printf "%s-%s" $account .Release.Namespace }}
{{- include "kubetide.deployment" $part }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "kubetide.metadata" $part | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role }}
rules:
  - apiGroups: [""]
    resources:
      [limitranges, namespaces, nodes, persistentvolumeclaims, persistentvolumes, pods, replicationcontrollers]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [get, list, watch]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [get, list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [get, list, watch]
  - apiGroups: [autoscaling.k8s.io]
    resources: [verticalpodautoscalers]
    verbs: [get, list, watch]
  - apiGroups: [argoproj.io]
    resources: [rollouts]
    verbs: [get, list, watch]
  - apiGroups: [metrics.k8s.io]
    resources: [pods]
    verbs: [get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $role }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $role }}}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
