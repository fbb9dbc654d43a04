{{/* Parts shared by the webhook entries. */}}

{{- define "berth.webhookMetadata" -}}
{{ include "berth.registrationMetadata" . }}
{{- end }}

{{/*
Takes (list $ PATH NAMESPACES), the last being "all", "strict" or "ordinary".
caBundle is left out unless the chart is its only writer, so that upgrades never conflict over it.
*/}}
{{- define "berth.webhook" -}}
{{- $root := index . 0 -}}
{{- $namespaces := index . 2 -}}
admissionReviewVersions: [v1]
sideEffects: None
timeoutSeconds: {{ $root.Values.webhook.timeoutSeconds }}
clientConfig:
  service: {name: berth, namespace: {{ $root.Release.Namespace | quote }}, path: {{ index . 1 }}, port: 443}
  {{- if eq $root.Values.tls.mode "secret" }}
  caBundle: {{ required "tls.mode=secret needs tls.caBundle" $root.Values.tls.caBundle | b64enc }}
  {{- end }}
namespaceSelector:
  matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: {{ concat (list "kube-system" $root.Release.Namespace) $root.Values.webhook.excludedNamespaces | uniq | toJson }}
    {{- if ne $namespaces "all" }}
    - key: berth.dev/strict
      operator: {{ eq $namespaces "strict" | ternary "In" "NotIn" }}
      values: ["true"]
    {{- end }}
{{- end }}

{{/* Takes the operations. Rules spell out `scope`: the list is atomic, so a default would show as drift. */}}
{{- define "berth.workloadRules" -}}
- apiGroups: [apps]
  apiVersions: [v1]
  resources: [deployments, statefulsets, daemonsets]
  operations: {{ . }}
  scope: Namespaced
- apiGroups: [batch]
  apiVersions: [v1]
  resources: [jobs, cronjobs]
  operations: {{ . }}
  scope: Namespaced
{{- end }}

{{- define "berth.podRule" -}}
- apiGroups: [""]
  apiVersions: [v1]
  resources: [pods]
  operations: [CREATE]
  scope: Namespaced
{{- end }}

{{- define "berth.notBeingDeleted" -}}
- name: not-being-deleted
  expression: request.operation != 'UPDATE' || !has(oldObject.metadata.deletionTimestamp)
{{- end }}

{{/*
True for an update that alters the placement of a workload that Berth has changed.
Conditions see the object as earlier entries left it. The last clause recognises a record that Berth
wrote during this very request, which would otherwise be sent to it a second time.
*/}}
{{- define "berth.altersPlacement" -}}
request.operation == 'UPDATE'
&& oldObject.metadata.?annotations[?'berth.dev/applied'].hasValue()
&& [request.kind.kind == 'CronJob' ? [object.spec.jobTemplate, oldObject.spec.jobTemplate] : [object, oldObject]].exists(pair,
  ['affinity', 'tolerations', 'topologySpreadConstraints', 'nodeSelector'].exists(field,
    pair[0].spec.template.spec[?field] != pair[1].spec.template.spec[?field]))
&& !object.metadata.?annotations[?'berth.dev/applied'].orValue('').startsWith(
  '{"version":1,"generation":' + string(oldObject.metadata.?generation.orValue(0)) + ',')
{{- end }}
