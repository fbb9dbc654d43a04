{{- if and .Values.admissionPolicies.enabled .Values.repair.enabled }}
{{- $message := "Berth may change only placement rules, maxUnavailable and its own annotations" }}
{{ include "berth.policy" (list . "berth-repair") }}
  # Berth's patch sets one annotation, but a policy sees the object after the webhook has acted on that.
  {{- include "berth.matchConstraints" (list "apps" "[deployments, statefulsets]" "[UPDATE]") | nindent 2 }}
  validations:
    - message: Berth may repair only in a namespace that has berth.dev/repair
      reason: Forbidden
      expression: namespaceObject.metadata.?annotations[?'berth.dev/repair'].hasValue()
    {{- range list
      (list "metadata" "annotations" "generation" "managedFields")
      (list "metadata.?annotations.orValue({})" "berth.dev/applied" "berth.dev/repair-requested")
      (list "spec" "strategy" "template")
      (list "spec.template" "spec")
      (list "spec.template.spec" "affinity" "nodeSelector" "tolerations" "topologySpreadConstraints")
    }}
    {{- include "berth.changesOnly" (prepend . $message) | nindent 4 }}
    {{- end }}
    - message: {{ $message }}
      reason: Forbidden
      expression: |-
        [dyn(object.spec).?strategy.orValue({})].all(strategy, [dyn(oldObject.spec).?strategy.orValue({})].all(old,
          {{- include "berth.sameExcept" (list "strategy" "old" "rollingUpdate") | nindent 10 }}
          &&
          {{- include "berth.sameExcept" (list "strategy.?rollingUpdate.orValue({})" "old.?rollingUpdate.orValue({})" "maxUnavailable") | nindent 10 }}
        ))
---
{{ include "berth.policy" (list . "berth-repair-events") }}
  {{- include "berth.matchConstraints" (list "events.k8s.io" "[events]" "[CREATE]") | nindent 2 }}
  validations:
    - message: Berth may report only in its own name, on a Deployment or a StatefulSet
      reason: Forbidden
      expression: object.reportingController == 'berth.dev/berth' && object.regarding.kind in ['Deployment', 'StatefulSet']
{{- end }}
