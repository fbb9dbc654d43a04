apiVersion: v1
kind: Service
{{ include "berth.metadata" (list . "berth") }}
spec:
  selector:
    {{- include "berth.labels" . | nindent 4 }}
  ports:
    # By name, so that old and new pods both serve while a change of port rolls out.
    - {name: webhook, port: 443, targetPort: webhook}
    {{- if .Values.serviceMonitor.enabled }}
    - {name: admin, port: 8080, targetPort: admin}
    {{- end }}
