apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "berth.webhookMetadata" . }}
webhooks:
  # New workloads. They pass while Berth is down, and have an entry of their own to spare them the match conditions.
  - name: workloads.berth.dev
    failurePolicy: Ignore
    reinvocationPolicy: IfNeeded
    {{- include "berth.webhook" (list . "/mutate" "ordinary") | nindent 4 }}
    rules:
      {{- include "berth.workloadRules" "[CREATE]" | nindent 6 }}
  # Updates. They pass while Berth is down.
  - name: updates.berth.dev
    failurePolicy: Ignore
    reinvocationPolicy: IfNeeded
    {{- include "berth.webhook" (list . "/mutate" "ordinary") | nindent 4 }}
    rules:
      {{- include "berth.workloadRules" "[UPDATE]" | nindent 6 }}
    matchConditions:
      {{- include "berth.notBeingDeleted" . | nindent 6 }}
  # An update that got past the entry above, and would restart pods merely by undoing Berth's changes, is refused.
  - name: placement.berth.dev
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    {{- include "berth.webhook" (list . "/mutate" "ordinary") | nindent 4 }}
    rules:
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [deployments, statefulsets, daemonsets]
        operations: [UPDATE]
        scope: Namespaced
    matchConditions:
      {{- include "berth.notBeingDeleted" . | nindent 6 }}
      - name: only-undoes-changes
        expression: |-
          {{- include "berth.onlyUndoesChanges" . | nindent 10 }}
  # Scaling only ever gets a warning.
  - name: scale.berth.dev
    failurePolicy: Ignore
    reinvocationPolicy: IfNeeded
    {{- include "berth.webhook" (list . "/mutate" "all") | nindent 4 }}
    rules:
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [deployments/scale, statefulsets/scale]
        operations: [UPDATE]
        scope: Namespaced
  # Strict namespaces take no workload or Pod while Berth is down.
  - name: strict.berth.dev
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    {{- include "berth.webhook" (list . "/mutate" "strict") | nindent 4 }}
    rules:
      {{- include "berth.workloadRules" "[CREATE, UPDATE]" | nindent 6 }}
      {{- include "berth.podRule" . | nindent 6 }}
    matchConditions:
      {{- include "berth.notBeingDeleted" . | nindent 6 }}
      # Deleting an owner waits on such edits to its dependents.
      - name: not-only-finalizers-or-owners
        expression: |-
          request.operation != 'UPDATE'
          || ['finalizers', 'ownerReferences'].all(field, object.metadata[?field] == oldObject.metadata[?field])
          || object.metadata.?annotations != oldObject.metadata.?annotations
          || object.spec != oldObject.spec
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
{{ include "berth.webhookMetadata" . }}
webhooks:
  - name: namespaces.berth.dev
    failurePolicy: Ignore
    {{- include "berth.webhook" (list . "/validate" "all") | nindent 4 }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [namespaces]
        operations: [CREATE, UPDATE]
        scope: Cluster
    matchConditions:
      {{- include "berth.notBeingDeleted" . | nindent 6 }}
      - name: policy-changes
        expression: |-
          [object.metadata.?annotations.orValue({})].exists(after,
            [request.operation == 'UPDATE' ? oldObject.metadata.?annotations.orValue({}) : {}].exists(before,
              [before, after].exists(side, side.exists(key,
                before[?key] != after[?key] && (
                  key.startsWith('berth.dev/')
                  || key in [
                    'scheduler.alpha.kubernetes.io/node-selector',
                    'scheduler.alpha.kubernetes.io/defaultTolerations',
                    'scheduler.alpha.kubernetes.io/tolerationsWhitelist'
                  ] && after.exists(other, other.startsWith('berth.dev/')))))))
          || object.metadata.?labels.orValue({}).exists(key, key.startsWith('berth.dev/')
            && (request.operation != 'UPDATE' || oldObject.metadata.?labels[?key] != object.metadata.labels[?key]))
  # Sees the Pod after every mutating webhook, so that none of them can take it off its pin.
  - name: strict-pods.berth.dev
    failurePolicy: Fail
    {{- include "berth.webhook" (list . "/validate" "strict") | nindent 4 }}
    rules:
      {{- include "berth.podRule" . | nindent 6 }}
