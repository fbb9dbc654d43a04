{{/* Names are fixed: two Berths in one cluster would each rewrite the other's work. */}}

{{- define "berth.labels" -}}
app.kubernetes.io/name: berth
{{- end }}

{{/* Takes (list $ NAME). */}}
{{- define "berth.clusterMetadata" -}}
metadata:
  name: {{ index . 1 }}
  labels:
    {{- include "berth.labels" . | nindent 4 }}
{{- end }}

{{/* Takes (list $ NAME). */}}
{{- define "berth.metadata" -}}
{{ include "berth.clusterMetadata" . }}
  namespace: {{ (index . 0).Release.Namespace | quote }}
{{- end }}

{{/* For the two webhook configurations. Unless it is told not to, AKS rewrites namespaceSelector, and upgrades conflict. */}}
{{- define "berth.registrationMetadata" -}}
{{- $annotations := dict "admissions.enforcer/disabled" "true" }}
{{- if eq .Values.tls.mode "cert-manager" }}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/berth-serving" .Release.Namespace) }}
{{- end }}
{{- include "berth.clusterMetadata" (list . "berth") }}
  annotations:
    {{- mergeOverwrite $annotations .Values.webhook.annotations | toYaml | nindent 4 }}
{{- end }}

{{/* The rest of a binding to Berth's ServiceAccount. Takes (list $ ROLE-KIND ROLE-NAME). */}}
{{- define "berth.binding" -}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ index . 1 }}, name: {{ index . 2 }}}
subjects:
  - {kind: ServiceAccount, name: berth, namespace: {{ (index . 0).Release.Namespace | quote }}}
{{- end }}

{{/* The Secret that the pods mount; empty when Berth manages its own. */}}
{{- define "berth.mountedSecret" -}}
{{- if eq .Values.tls.mode "cert-manager" -}}
berth-serving
{{- else if eq .Values.tls.mode "secret" -}}
{{ required "tls.mode=secret needs tls.secretName" .Values.tls.secretName }}
{{- end }}
{{- end }}
