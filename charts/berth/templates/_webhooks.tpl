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
Together, true for an update that would restart pods merely by undoing Berth's changes.
Conditions see the object as earlier entries left it. So while Berth is up, the template is the stored one again or
the record is new, and the long last part is not reached.

That part compares entries as the record spells them, less quotes and spaces. It holds if all that goes is Berth's,
all that comes is what Berth had replaced, and no rule that Berth had replaced is dropped altogether.
A constraint that a client merged into Berth's counts without Berth's expressions.
*/}}
{{- define "berth.onlyUndoesChanges" -}}
oldObject.metadata.?annotations[?'berth.dev/applied'].hasValue()
&& object.spec.template != oldObject.spec.template
&& !object.metadata.?annotations[?'berth.dev/applied'].orValue('').startsWith(
  '{"version":1,"generation":' + string(oldObject.metadata.?generation.orValue(0)) + ',')
&& object.spec.?replicas.orValue(1) > 0
&& object.spec.?updateStrategy.?type.orValue('') != 'OnDelete'
&& object.spec.template.?metadata == oldObject.spec.template.?metadata
&& [object.spec.template.spec, oldObject.spec.template.spec].all(spec, spec.all(field,
  field in ['affinity', 'tolerations', 'topologySpreadConstraints', 'nodeSelector']
  || object.spec.template.spec[?field] == oldObject.spec.template.spec[?field]))
&& [oldObject.metadata.annotations['berth.dev/applied'].replace('"', '').split(',earlier:')[0]].exists(record,
  [[object.spec.template.spec, oldObject.spec.template.spec].map(spec,
    spec.?tolerations.orValue([])
    + spec.?topologySpreadConstraints.orValue([])
    + spec.?nodeSelector.orValue({}).map(key, {key: spec.nodeSelector[key]})
    + spec.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([])
    + spec.?affinity.?nodeAffinity.?preferredDuringSchedulingIgnoredDuringExecution.orValue([])
    + spec.?affinity.?podAffinity.?requiredDuringSchedulingIgnoredDuringExecution.orValue([])
    + spec.?affinity.?podAffinity.?preferredDuringSchedulingIgnoredDuringExecution.orValue([])
    + spec.?affinity.?podAntiAffinity.?requiredDuringSchedulingIgnoredDuringExecution.orValue([])
    + spec.?affinity.?podAntiAffinity.?preferredDuringSchedulingIgnoredDuringExecution.orValue([])
  )].exists(lists,
    record.contains(',partial:true,') || size(lists[0]) + size(lists[1]) > 128 || size(record) > 16384
    || [lists.map(entries, entries
      .map(entry, '%s'.format([entry]).replace('"', '').replace(' ', ''))
      .map(text, text.matches('berth.dev/relaxed.*,matchLabels:')
        ? text.split('matchExpressions:')[0] + 'matchLabels:' + text.split('matchLabels:')[1]
        : text)
    )].exists(texts,
      (texts[0].exists(text, !(text in texts[1])) || texts[1].exists(text, !(text in texts[0])))
      && texts[1].all(text, text in texts[0] || record.indexOf('entry:' + text + '}') >= 0)
      && texts[0].all(text, text in texts[1] || record.indexOf('entry:' + text + '},now:') >= 0)
      && record.split('{was:').all(change, !change.startsWith('{field:')
        || texts[0].exists(text, change.split('},{now:')[0].indexOf('entry:' + text + '}') >= 0)
        || change.indexOf('},now:[]') >= 0))))
{{- end }}
