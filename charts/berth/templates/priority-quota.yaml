{{- if hasPrefix "system-" .Values.priorityClassName }}
# GKE admits a pod of a system class only where a quota covers it. This one permits and never limits, since the
# namespace may hold other critical pods.
apiVersion: v1
kind: ResourceQuota
{{ include "berth.metadata" (list . "berth-priority") }}
spec:
  hard: {pods: 1G}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ .Values.priorityClassName }}]}
{{- end }}
