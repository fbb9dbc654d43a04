image:
  # The name of a local build. Set it to where you pushed the image.
  repository: berth
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

replicas: 2

# The request covers the measured peak at 5,000 nodes (docs/performance.md). The limit leaves room for pods whose labels
# are all distinct, and for large reviews.
resources:
  requests: {cpu: 50m, memory: 96Mi}
  limits: {memory: 512Mi}

# The file given to `berth serve --config`: grantableTolerations, elasticPools, maxConcurrentRepairs,
# trustedCallerNamespaces, clusterAutoscalerNamespaces, nodeAutoProvisioning, fixedSize.
config: {}

repair:
  # Runs the repair loop, and lets Berth patch Deployments and StatefulSets in every namespace.
  enabled: false

tls:
  # managed: Berth makes and renews its own certificates.
  # cert-manager: cert-manager issues the certificate and injects the CA.
  # secret: you supply both.
  mode: managed
  # For cert-manager. Empty makes a private CA for Berth alone.
  issuerRef: {}
  # For secret: a kubernetes.io/tls Secret in Berth's namespace, and the PEM text of the CA that signed it.
  secretName: ""
  caBundle: ""

webhook:
  timeoutSeconds: 5
  # Left alone, besides kube-system and Berth's own namespace.
  excludedNamespaces: []
  # For both webhook configurations.
  annotations: {}

admissionPolicies:
  # ValidatingAdmissionPolicies that confine Berth's token to its own fields. Without them it is as good as
  # cluster-admin (docs/trust-model.md).
  enabled: true

# The PEM text of a CA. Berth then answers only callers with a client certificate that it signed, so first give the
# API server one, for both its mutating and its validating webhooks.
clientCA: ""

networkPolicy:
  # Admits to `port` only the konnectivity agents in kube-system and these ranges. `adminPort` stays open.
  enabled: false
  apiServerCIDRs: []

# For the Prometheus Operator.
serviceMonitor:
  enabled: false
  labels: {}
  # Empty means Prometheus' own.
  interval: ""

# For an API server that cannot reach pod addresses. Each replica then needs a node of its own, with both ports free.
hostNetwork: false
# The webhook's port. With hostNetwork, 10250 is the kubelet's.
port: 8443
# Probes and metrics.
adminPort: 8080
# "[::]" on an IPv6 cluster.
listenHost: 0.0.0.0

# Renders the Namespace too, for `helm template`. With `helm install`, pass --create-namespace instead.
createNamespace: false

podLabels: {}
podAnnotations: {}
# Strict namespaces get no new pods while Berth is down, so it must be among the last to be evicted.
priorityClassName: system-cluster-critical
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
