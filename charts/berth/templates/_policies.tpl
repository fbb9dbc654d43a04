{{/* Parts shared by the policies that confine Berth's token. RBAC cannot narrow a write to a field. */}}

{{/* A binding, and the start of a policy that judges only Berth's own requests. Takes (list $ NAME). */}}
{{- define "berth.policy" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "berth.clusterMetadata" . }}
spec:
  policyName: {{ index . 1 }}
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "berth.clusterMetadata" . }}
spec:
  failurePolicy: Fail
  matchConditions:
    - name: is-berth
      expression: request.userInfo.?username.orValue('') == 'system:serviceaccount:{{ (index . 0).Release.Namespace }}:berth'
{{- end }}

{{/* Takes (list GROUP RESOURCES OPERATIONS). The defaults are spelt out: the field is atomic, so they would show as drift. */}}
{{- define "berth.matchConstraints" -}}
matchConstraints:
  matchPolicy: Equivalent
  namespaceSelector: {}
  objectSelector: {}
  resourceRules:
    - apiGroups: [{{ index . 0 | quote }}]
      apiVersions: [v1]
      resources: {{ index . 1 }}
      operations: {{ index . 2 }}
      scope: "*"
{{- end }}

{{/*
True if two maps differ at most in some keys. Takes (list AFTER BEFORE KEY...).
It names what may change, so a field that a later Kubernetes adds is guarded too.
*/}}
{{- define "berth.sameExcept" -}}
[dyn({{ index . 0 }})].all(after, [dyn({{ index . 1 }})].all(before,
  [after, before].all(side, side.all(key,
    key in {{ slice . 2 | toJson }} || after[?key] == before[?key]))))
{{- end }}

{{/* A validation that the request changes only some keys of one map. Takes (list MESSAGE PATH KEY...). */}}
{{- define "berth.changesOnly" -}}
{{- $sides := list (printf "object.%s" (index . 1)) (printf "oldObject.%s" (index . 1)) -}}
- message: {{ first . }}
  reason: Forbidden
  expression: |-
    {{- include "berth.sameExcept" (concat $sides (slice . 2)) | nindent 4 }}
{{- end }}
