{{- with .Values.clientCA }}
apiVersion: v1
kind: ConfigMap
{{ include "berth.metadata" (list $ "berth-client-ca") }}
data:
  ca.crt: {{ quote . }}
{{- end }}
