{{- if .Values.repair.enabled }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "berth.clusterMetadata" (list . "berth-repair") }}
rules:
  # Berth writes one annotation, berth.dev/repair-requested, but RBAC cannot narrow a patch to a field. The
  # ValidatingAdmissionPolicy berth-repair does.
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "berth.clusterMetadata" (list . "berth-repair") }}
{{ include "berth.binding" (list . "ClusterRole" "berth-repair") }}
{{- end }}
