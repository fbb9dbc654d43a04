# Turns repair on. Apply it after manifests/berth.yaml, each time.
# Generated from charts/berth by scripts/manifests. Do not edit.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-repair
  labels:
    app.kubernetes.io/name: berth
spec:
  failurePolicy: Fail
  matchConditions:
    - name: is-berth
      expression: request.userInfo.?username.orValue('') == 'system:serviceaccount:berth-system:berth'
  # Berth's patch sets one annotation, but a policy sees the object after the webhook has acted on that.
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: ["apps"]
        apiVersions: [v1]
        resources: [deployments, statefulsets]
        operations: [UPDATE]
        scope: "*"
  validations:
    - message: Berth may repair only in a namespace that has berth.dev/repair
      reason: Forbidden
      expression: namespaceObject.metadata.?annotations[?'berth.dev/repair'].hasValue()
    - message: Berth may change only placement rules, maxUnavailable and its own annotations
      reason: Forbidden
      expression: |-
        [dyn(object.metadata)].all(after, [dyn(oldObject.metadata)].all(before,
          [after, before].all(side, side.all(key,
            key in ["annotations","generation","managedFields"] || after[?key] == before[?key]))))
    - message: Berth may change only placement rules, maxUnavailable and its own annotations
      reason: Forbidden
      expression: |-
        [dyn(object.metadata.?annotations.orValue({}))].all(after, [dyn(oldObject.metadata.?annotations.orValue({}))].all(before,
          [after, before].all(side, side.all(key,
            key in ["berth.dev/applied","berth.dev/repair-requested"] || after[?key] == before[?key]))))
    - message: Berth may change only placement rules, maxUnavailable and its own annotations
      reason: Forbidden
      expression: |-
        [dyn(object.spec)].all(after, [dyn(oldObject.spec)].all(before,
          [after, before].all(side, side.all(key,
            key in ["strategy","template"] || after[?key] == before[?key]))))
    - message: Berth may change only placement rules, maxUnavailable and its own annotations
      reason: Forbidden
      expression: |-
        [dyn(object.spec.template)].all(after, [dyn(oldObject.spec.template)].all(before,
          [after, before].all(side, side.all(key,
            key in ["spec"] || after[?key] == before[?key]))))
    - message: Berth may change only placement rules, maxUnavailable and its own annotations
      reason: Forbidden
      expression: |-
        [dyn(object.spec.template.spec)].all(after, [dyn(oldObject.spec.template.spec)].all(before,
          [after, before].all(side, side.all(key,
            key in ["affinity","nodeSelector","tolerations","topologySpreadConstraints"] || after[?key] == before[?key]))))
    - message: Berth may change only placement rules, maxUnavailable and its own annotations
      reason: Forbidden
      expression: |-
        [dyn(object.spec).?strategy.orValue({})].all(strategy, [dyn(oldObject.spec).?strategy.orValue({})].all(old,
          [dyn(strategy)].all(after, [dyn(old)].all(before,
            [after, before].all(side, side.all(key,
              key in ["rollingUpdate"] || after[?key] == before[?key]))))
          &&
          [dyn(strategy.?rollingUpdate.orValue({}))].all(after, [dyn(old.?rollingUpdate.orValue({}))].all(before,
            [after, before].all(side, side.all(key,
              key in ["maxUnavailable"] || after[?key] == before[?key]))))
        ))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-repair-events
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
      - apiGroups: ["events.k8s.io"]
        apiVersions: [v1]
        resources: [events]
        operations: [CREATE]
        scope: "*"
  validations:
    - message: Berth may report only in its own name, on a Deployment or a StatefulSet
      reason: Forbidden
      expression: object.reportingController == 'berth.dev/berth' && object.regarding.kind in ['Deployment', 'StatefulSet']
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-repair
  labels:
    app.kubernetes.io/name: berth
spec:
  policyName: berth-repair
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-repair-events
  labels:
    app.kubernetes.io/name: berth
spec:
  policyName: berth-repair-events
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-repair
  labels:
    app.kubernetes.io/name: berth
rules:
  # Berth writes one annotation, berth.dev/repair-requested, but RBAC cannot narrow a patch to a field. The
  # ValidatingAdmissionPolicy berth-repair does.
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-repair
  labels:
    app.kubernetes.io/name: berth
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-repair}
subjects:
  - {kind: ServiceAccount, name: berth, namespace: "berth-system"}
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
            - --repair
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
