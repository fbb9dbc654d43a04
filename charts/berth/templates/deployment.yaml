{{- $secret := include "berth.mountedSecret" . }}
{{- $annotations := deepCopy .Values.podAnnotations }}
{{- with .Values.config }}
{{- /* The file is read once, so a change must replace the pods. */}}
{{- $_ := set $annotations "checksum/config" (toJson . | sha256sum) }}
{{- end }}
{{- with .Values.clientCA }}
{{- $_ := set $annotations "checksum/client-ca" (sha256sum .) }}
{{- end }}
{{- if eq (int .Values.port) (int .Values.adminPort) }}
{{- fail "port and adminPort must differ" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
{{ include "berth.metadata" (list . "berth") }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    type: RollingUpdate
    {{- if .Values.hostNetwork }}
    # With no node to spare, a new pod must wait for an old one to give up its ports.
    rollingUpdate: {maxSurge: 1, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels:
      {{- include "berth.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "berth.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with $annotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: berth
      enableServiceLinks: false
      {{- if .Values.hostNetwork }}
      # Each containerPort becomes a hostPort, so the scheduler keeps the replicas on separate nodes.
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{ toJson . }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      # Not spread constraints: those ignore every node that lacks one of their keys.
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
            - weight: 100
              podAffinityTerm:
                topologyKey: {{ . }}
                matchLabelKeys: [pod-template-hash]
                labelSelector:
                  matchLabels:
                    {{- include "berth.labels" $ | nindent 20 }}
            {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: berth
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --listen={{ .Values.listenHost }}:{{ .Values.port }}
            - --admin-listen={{ .Values.listenHost }}:{{ .Values.adminPort }}
            - --shutdown-delay=5
            {{- if $secret }}
            - --tls-cert=/etc/berth/tls/tls.crt
            - --tls-key=/etc/berth/tls/tls.key
            {{- end }}
            {{- if .Values.clientCA }}
            - --client-ca=/etc/berth/client-ca/ca.crt
            {{- end }}
            {{- if .Values.config }}
            - --config=/etc/berth/config/config.yaml
            {{- end }}
            {{- if .Values.repair.enabled }}
            - --repair
            {{- end }}
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}
            # Otherwise there is a thread for each of the node's cores, and memory use depends on the node.
            - {name: TOKIO_WORKER_THREADS, value: "4"}
          ports:
            - {name: webhook, containerPort: {{ .Values.port }}}
            - {name: admin, containerPort: {{ .Values.adminPort }}}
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
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      {{- if or $secret .Values.clientCA .Values.config }}
          volumeMounts:
            {{- if $secret }}
            - {name: tls, mountPath: /etc/berth/tls, readOnly: true}
            {{- end }}
            {{- if .Values.clientCA }}
            - {name: client-ca, mountPath: /etc/berth/client-ca, readOnly: true}
            {{- end }}
            {{- if .Values.config }}
            - {name: config, mountPath: /etc/berth/config, readOnly: true}
            {{- end }}
      volumes:
        {{- if $secret }}
        - name: tls
          secret: {secretName: {{ quote $secret }}}
        {{- end }}
        {{- if .Values.clientCA }}
        - name: client-ca
          configMap: {name: berth-client-ca}
        {{- end }}
        {{- if .Values.config }}
        - name: config
          configMap: {name: berth}
        {{- end }}
      {{- end }}
