# Installs Berth.
# Generated from charts/berth by scripts/manifests. Do not edit.
---
apiVersion: v1
kind: Namespace
metadata:
  name: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth
  labels:
    app.kubernetes.io/name: berth
  namespace: "berth-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth
  labels:
    app.kubernetes.io/name: berth
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [nodes, pods, limitranges, resourcequotas, persistentvolumeclaims, persistentvolumes, services]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets, daemonsets, controllerrevisions]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [list, watch]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch]
  # Node autoscalers. A rule for a kind that is not installed does no harm.
  - apiGroups: [karpenter.sh]
    resources: [nodepools, nodeclaims]
    verbs: [list, watch]
  - apiGroups: [karpenter.k8s.aws]
    resources: [ec2nodeclasses]
    verbs: [list, watch]
  - apiGroups: [eks.amazonaws.com]
    resources: [nodeclasses]
    verbs: [list, watch]
  - apiGroups: [cluster.x-k8s.io]
    resources: [machinedeployments]
    verbs: [list, watch]
  - apiGroups: [machine.openshift.io]
    resources: [machinesets]
    verbs: [list, watch]
  # This is not a Role, because the autoscaler's namespace need not exist.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-status]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth
  labels:
    app.kubernetes.io/name: berth
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth}
subjects:
  - {kind: ServiceAccount, name: berth, namespace: "berth-system"}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-tls
  labels:
    app.kubernetes.io/name: berth
spec:
  failurePolicy: Fail
  matchConditions:
    - name: is-berth
      expression: request.userInfo.?username.orValue('') == 'system:serviceaccount:berth-system:berth'
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: ["admissionregistration.k8s.io"]
        apiVersions: [v1]
        resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
        operations: [UPDATE]
        scope: "*"
  validations:
    - message: Berth may change only caBundle
      reason: Forbidden
      expression: |-
        [dyn(object.metadata)].all(after, [dyn(oldObject.metadata)].all(before,
          [after, before].all(side, side.all(key,
            key in ["generation","managedFields"] || after[?key] == before[?key]))))
    - message: Berth may change only caBundle
      reason: Forbidden
      expression: object.?webhooks.orValue([]).map(entry, entry.name) == oldObject.?webhooks.orValue([]).map(entry, entry.name)
    - message: Berth may change only caBundle
      reason: Forbidden
      expression: |-
        object.?webhooks.orValue([]).all(entry, oldObject.webhooks.all(old, entry.name != old.name ||
          [dyn(entry)].all(after, [dyn(old)].all(before,
            [after, before].all(side, side.all(key,
              key in ["clientConfig"] || after[?key] == before[?key]))))
          &&
          [dyn(entry.clientConfig)].all(after, [dyn(old.clientConfig)].all(before,
            [after, before].all(side, side.all(key,
              key in ["caBundle"] || after[?key] == before[?key]))))
        ))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-tls-secret
  labels:
    app.kubernetes.io/name: berth
spec:
  failurePolicy: Fail
  matchConditions:
    - name: is-berth
      expression: request.userInfo.?username.orValue('') == 'system:serviceaccount:berth-system:berth'
  # Made anew as a service-account-token, the Secret would be filled with the token of any account in the namespace.
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [secrets]
        operations: [CREATE, UPDATE]
        scope: "*"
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
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-tls
  labels:
    app.kubernetes.io/name: berth
spec:
  policyName: berth-tls
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-tls-secret
  labels:
    app.kubernetes.io/name: berth
spec:
  policyName: berth-tls-secret
  validationActions: [Deny]
---
# Berth fills this in. With no `data` here, an upgrade leaves the contents alone and an uninstall removes them.
apiVersion: v1
kind: Secret
metadata:
  name: berth-tls
  labels:
    app.kubernetes.io/name: berth
  namespace: "berth-system"
type: Opaque
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-tls
  labels:
    app.kubernetes.io/name: berth
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [berth]
    verbs: [get, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-tls
  labels:
    app.kubernetes.io/name: berth
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-tls}
subjects:
  - {kind: ServiceAccount, name: berth, namespace: "berth-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-tls
  labels:
    app.kubernetes.io/name: berth
  namespace: "berth-system"
rules:
  # With resourceNames, `create` allows only a server-side apply of this name: how a deleted Secret comes back.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [berth-tls]
    verbs: [get, watch, patch, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-tls
  labels:
    app.kubernetes.io/name: berth
  namespace: "berth-system"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth-tls}
subjects:
  - {kind: ServiceAccount, name: berth, namespace: "berth-system"}
---
apiVersion: v1
kind: Service
metadata:
  name: berth
  labels:
    app.kubernetes.io/name: berth
  namespace: "berth-system"
spec:
  selector:
    app.kubernetes.io/name: berth
  ports:
    # By name, so that old and new pods both serve while a change of port rolls out.
    - {name: webhook, port: 443, targetPort: webhook}
---
# GKE admits a pod of a system class only where a quota covers it. This one permits and never limits, since the
# namespace may hold other critical pods.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: berth-priority
  labels:
    app.kubernetes.io/name: berth
  namespace: "berth-system"
spec:
  hard: {pods: 1G}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-cluster-critical]}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: berth
  labels:
    app.kubernetes.io/name: berth
  namespace: "berth-system"
spec:
  replicas: 2
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
  template:
    metadata:
      labels:
        app.kubernetes.io/name: berth
    spec:
      serviceAccountName: berth
      enableServiceLinks: false
      priorityClassName: "system-cluster-critical"
      nodeSelector: {"kubernetes.io/os":"linux"}
      # Not spread constraints: those ignore every node that lacks one of their keys.
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                matchLabelKeys: [pod-template-hash]
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: berth
            - weight: 100
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                matchLabelKeys: [pod-template-hash]
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: berth
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: berth
          image: "berth:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - --listen=0.0.0.0:8443
            - --admin-listen=0.0.0.0:8080
            - --shutdown-delay=5
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}
            # Otherwise there is a thread for each of the node's cores, and memory use depends on the node.
            - {name: TOKIO_WORKER_THREADS, value: "4"}
          ports:
            - {name: webhook, containerPort: 8443}
            - {name: admin, containerPort: 8080}
          startupProbe:
            httpGet: {path: /livez, port: admin}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /livez, port: admin}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 3
            timeoutSeconds: 3
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 50m
              memory: 96Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: berth
  labels:
    app.kubernetes.io/name: berth
  namespace: "berth-system"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: berth
  labels:
    app.kubernetes.io/name: berth
  annotations:
    admissions.enforcer/disabled: "true"
webhooks:
  # New workloads. They pass while Berth is down, and have an entry of their own to spare them the match conditions.
  - name: workloads.berth.dev
    failurePolicy: Ignore
    reinvocationPolicy: IfNeeded
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 5
    clientConfig:
      service: {name: berth, namespace: "berth-system", path: /mutate, port: 443}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","berth-system"]
        - key: berth.dev/strict
          operator: NotIn
          values: ["true"]
    rules:
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [deployments, statefulsets, daemonsets]
        operations: [CREATE]
        scope: Namespaced
      - apiGroups: [batch]
        apiVersions: [v1]
        resources: [jobs, cronjobs]
        operations: [CREATE]
        scope: Namespaced
  # Updates. They pass while Berth is down.
  - name: updates.berth.dev
    failurePolicy: Ignore
    reinvocationPolicy: IfNeeded
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 5
    clientConfig:
      service: {name: berth, namespace: "berth-system", path: /mutate, port: 443}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","berth-system"]
        - key: berth.dev/strict
          operator: NotIn
          values: ["true"]
    rules:
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [deployments, statefulsets, daemonsets]
        operations: [UPDATE]
        scope: Namespaced
      - apiGroups: [batch]
        apiVersions: [v1]
        resources: [jobs, cronjobs]
        operations: [UPDATE]
        scope: Namespaced
    matchConditions:
      - name: not-being-deleted
        expression: request.operation != 'UPDATE' || !has(oldObject.metadata.deletionTimestamp)
  # An update that got past the entry above, and would restart pods merely by undoing Berth's changes, is refused.
  - name: placement.berth.dev
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 5
    clientConfig:
      service: {name: berth, namespace: "berth-system", path: /mutate, port: 443}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","berth-system"]
        - key: berth.dev/strict
          operator: NotIn
          values: ["true"]
    rules:
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [deployments, statefulsets, daemonsets]
        operations: [UPDATE]
        scope: Namespaced
    matchConditions:
      - name: not-being-deleted
        expression: request.operation != 'UPDATE' || !has(oldObject.metadata.deletionTimestamp)
      - name: only-undoes-changes
        expression: |-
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
  # Scaling only ever gets a warning.
  - name: scale.berth.dev
    failurePolicy: Ignore
    reinvocationPolicy: IfNeeded
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 5
    clientConfig:
      service: {name: berth, namespace: "berth-system", path: /mutate, port: 443}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","berth-system"]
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
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 5
    clientConfig:
      service: {name: berth, namespace: "berth-system", path: /mutate, port: 443}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","berth-system"]
        - key: berth.dev/strict
          operator: In
          values: ["true"]
    rules:
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [deployments, statefulsets, daemonsets]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: [batch]
        apiVersions: [v1]
        resources: [jobs, cronjobs]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
        scope: Namespaced
    matchConditions:
      - name: not-being-deleted
        expression: request.operation != 'UPDATE' || !has(oldObject.metadata.deletionTimestamp)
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
metadata:
  name: berth
  labels:
    app.kubernetes.io/name: berth
  annotations:
    admissions.enforcer/disabled: "true"
webhooks:
  - name: namespaces.berth.dev
    failurePolicy: Ignore
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 5
    clientConfig:
      service: {name: berth, namespace: "berth-system", path: /validate, port: 443}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","berth-system"]
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [namespaces]
        operations: [CREATE, UPDATE]
        scope: Cluster
    matchConditions:
      - name: not-being-deleted
        expression: request.operation != 'UPDATE' || !has(oldObject.metadata.deletionTimestamp)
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
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 5
    clientConfig:
      service: {name: berth, namespace: "berth-system", path: /validate, port: 443}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","berth-system"]
        - key: berth.dev/strict
          operator: In
          values: ["true"]
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
        scope: Namespaced
