# The cluster that `berth demo` decides on: three general nodes, two for batch work, and an empty NodePool.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Namespace
    metadata:
      name: shop
      annotations:
        berth.dev/relax: anti-affinity
  - apiVersion: v1
    kind: Namespace
    metadata:
      name: analytics
      annotations:
        berth.dev/node-selector: pool=batch
        berth.dev/tolerations: dedicated=batch:NoSchedule
  - apiVersion: v1
    kind: Namespace
    metadata:
      name: payments
      annotations:
        berth.dev/mode: enforce
  - apiVersion: v1
    kind: Namespace
    metadata:
      name: legacy
      annotations:
        berth.dev/mode: mutate
  - apiVersion: v1
    kind: Node
    metadata:
      name: web-1
      labels: {kubernetes.io/hostname: web-1, topology.kubernetes.io/zone: east, pool: web}
    status:
      allocatable: {cpu: 4, memory: 8Gi, pods: 110}
  - apiVersion: v1
    kind: Node
    metadata:
      name: web-2
      labels: {kubernetes.io/hostname: web-2, topology.kubernetes.io/zone: east, pool: web}
    status:
      allocatable: {cpu: 4, memory: 8Gi, pods: 110}
  - apiVersion: v1
    kind: Node
    metadata:
      name: web-3
      labels: {kubernetes.io/hostname: web-3, topology.kubernetes.io/zone: west, pool: web}
    status:
      allocatable: {cpu: 4, memory: 8Gi, pods: 110}
  - apiVersion: v1
    kind: Node
    metadata:
      name: batch-1
      labels: {kubernetes.io/hostname: batch-1, topology.kubernetes.io/zone: east, pool: batch}
    spec:
      taints: [{key: dedicated, value: batch, effect: NoSchedule}]
    status:
      allocatable: {cpu: 4, memory: 8Gi, pods: 110}
  - apiVersion: v1
    kind: Node
    metadata:
      name: batch-2
      labels: {kubernetes.io/hostname: batch-2, topology.kubernetes.io/zone: west, pool: batch}
    spec:
      taints: [{key: dedicated, value: batch, effect: NoSchedule}]
    status:
      allocatable: {cpu: 4, memory: 8Gi, pods: 110}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: search, namespace: legacy}
spec:
  replicas: 3
  selector:
    matchLabels: {app: search}
  template:
    metadata:
      labels: {app: search}
    spec:
      containers:
        - name: search
          image: example/search:1.0
          resources:
            requests: {cpu: 250m, memory: 256Mi}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: search}
---
apiVersion: v1
kind: Pod
metadata:
  name: search-5d8f7-1
  namespace: legacy
  labels: {app: search, pod-template-hash: 5d8f7}
  ownerReferences: [{kind: ReplicaSet, name: search-5d8f7, controller: true}]
spec:
  nodeName: web-1
  containers: [{name: search, resources: {requests: {cpu: 250m, memory: 256Mi}}}]
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: search}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: search-5d8f7-2
  namespace: legacy
  labels: {app: search, pod-template-hash: 5d8f7}
  ownerReferences: [{kind: ReplicaSet, name: search-5d8f7, controller: true}]
spec:
  nodeName: web-2
  containers: [{name: search, resources: {requests: {cpu: 250m, memory: 256Mi}}}]
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: search}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: search-5d8f7-3
  namespace: legacy
  labels: {app: search, pod-template-hash: 5d8f7}
  ownerReferences: [{kind: ReplicaSet, name: search-5d8f7, controller: true}]
spec:
  nodeName: web-3
  containers: [{name: search, resources: {requests: {cpu: 250m, memory: 256Mi}}}]
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: search}}}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: builds
spec:
  limits: {cpu: 16}
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      taints: [{key: dedicated, value: builds, effect: NoSchedule}]
      requirements:
        - {key: kubernetes.io/arch, operator: In, values: [arm64]}
        - {key: karpenter.k8s.aws/instance-cpu, operator: In, values: ["2"]}
        - {key: topology.kubernetes.io/zone, operator: In, values: [east, west]}
status:
  conditions: [{type: Ready, status: "True"}]
