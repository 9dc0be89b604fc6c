# All that `kubetide collect` may do, for use without the chart. It reads no Secret or ConfigMap, and writes nothing.
apiVersion: v1
kind: Namespace
metadata:
  name: kubetide
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kubetide-collector
  namespace: kubetide
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubetide-collector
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
  name: kubetide-collector
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubetide-collector}
subjects:
  - {kind: ServiceAccount, name: kubetide-collector, namespace: kubetide}
