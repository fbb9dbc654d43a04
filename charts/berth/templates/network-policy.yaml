{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "berth.metadata" (list . "berth") }}
spec:
  podSelector:
    matchLabels:
      {{- include "berth.labels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - {protocol: TCP, port: {{ .Values.port }}}
      from:
        # GKE and AKS call through these agents, and each labels them in its own way.
        {{- range list "k8s-app" "app" }}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
          podSelector:
            matchLabels: { {{- . }}: konnectivity-agent}
        {{- end }}
        {{- range .Values.networkPolicy.apiServerCIDRs }}
        - ipBlock: {cidr: {{ quote . }}}
        {{- end }}
    - ports:
        - {protocol: TCP, port: {{ .Values.adminPort }}}
{{- end }}
