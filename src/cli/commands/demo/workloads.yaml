# What `berth demo` submits, in order.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
  annotations:
    scene: Five replicas that must not share a node, and three nodes to take them
spec:
  replicas: 5
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: example/web:1.0
          resources:
            requests: {cpu: 250m, memory: 256Mi}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: web}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: reports
  namespace: analytics
  annotations:
    scene: A namespace pinned to a pool of tainted nodes
spec:
  replicas: 2
  selector:
    matchLabels: {app: reports}
  template:
    metadata:
      labels: {app: reports}
    spec:
      containers:
        - name: reports
          image: example/reports:1.0
          resources:
            requests: {cpu: 250m, memory: 1Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ledger
  namespace: payments
  annotations:
    scene: A workload that cannot fit, where the namespace enforces
spec:
  replicas: 4
  selector:
    matchLabels: {app: ledger}
  template:
    metadata:
      labels: {app: ledger}
    spec:
      containers:
        - name: ledger
          image: example/ledger:1.0
          resources:
            requests: {cpu: 250m, memory: 6Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: search
  namespace: legacy
  annotations:
    scene: A new image for three running replicas that repel each other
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
          image: example/search:1.1
          resources:
            requests: {cpu: 250m, memory: 256Mi}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: search}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: builder
  namespace: shop
  annotations:
    scene: Replicas that no node can take today, where Karpenter will add nodes
spec:
  replicas: 3
  selector:
    matchLabels: {app: builder}
  template:
    metadata:
      labels: {app: builder}
    spec:
      nodeSelector: {kubernetes.io/arch: arm64}
      tolerations: [{key: dedicated, value: builds, effect: NoSchedule}]
      containers:
        - name: builder
          image: example/builder:1.0
          resources:
            requests: {cpu: "1", memory: 2Gi}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: builder}
