{{- if and .Values.admissionPolicies.enabled (eq .Values.tls.mode "managed") }}
{{- $message := "Berth may change only caBundle" }}
{{ include "berth.policy" (list . "berth-tls") }}
  {{- include "berth.matchConstraints" (list "admissionregistration.k8s.io" "[mutatingwebhookconfigurations, validatingwebhookconfigurations]" "[UPDATE]") | nindent 2 }}
  validations:
    {{- include "berth.changesOnly" (list $message "metadata" "generation" "managedFields") | nindent 4 }}
    - message: {{ $message }}
      reason: Forbidden
      expression: object.?webhooks.orValue([]).map(entry, entry.name) == oldObject.?webhooks.orValue([]).map(entry, entry.name)
    - message: {{ $message }}
      reason: Forbidden
      expression: |-
        object.?webhooks.orValue([]).all(entry, oldObject.webhooks.all(old, entry.name != old.name ||
          {{- include "berth.sameExcept" (list "entry" "old" "clientConfig") | nindent 10 }}
          &&
          {{- include "berth.sameExcept" (list "entry.clientConfig" "old.clientConfig" "caBundle") | nindent 10 }}
        ))
---
{{ include "berth.policy" (list . "berth-tls-secret") }}
  # Made anew as a service-account-token, the Secret would be filled with the token of any account in the namespace.
  {{- include "berth.matchConstraints" (list "" "[secrets]" "[CREATE, UPDATE]") | nindent 2 }}
  validations:
    - message: Berth may write only a mutable Secret of type Opaque
      reason: Forbidden
      expression: object.type == 'Opaque' && !object.?immutable.orValue(false)
    - message: Berth may not change its Secret's owners or finalizers
      reason: Forbidden
      expression: |-
        ['ownerReferences', 'finalizers'].all(key, request.operation == 'CREATE'
          ? !(key in dyn(object.metadata))
          : dyn(object.metadata)[?key] == dyn(oldObject.metadata)[?key])
{{- end }}
