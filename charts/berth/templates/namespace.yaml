{{- if .Values.createNamespace }}
apiVersion: v1
kind: Namespace
{{ include "berth.clusterMetadata" (list . (quote .Release.Namespace)) }}
    {{- /* No stricter level allows the host's network. */}}
    {{- $level := .Values.hostNetwork | ternary "privileged" "restricted" }}
    pod-security.kubernetes.io/enforce: {{ $level }}
    pod-security.kubernetes.io/warn: {{ $level }}
{{- end }}
