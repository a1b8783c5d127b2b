{{- $tls := ne .Values.tls.mode "mesh" }}
{{- $tokens := include "threadle.tokenSecret" . }}
{{- range $name, $it := include "threadle.components" . | fromYaml }}
{{- $isWorker := eq $name "worker" }}
{{- $database := get (dict "step" $.Values.postgres "bus" $.Values.redis) $name | default dict }}
{{- $claim := has $name (list "thread" "gateway") | ternary $.Values.workspace.claim "" }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "threadle.metadata" (list $ $name) | nindent 2 }}
spec:
  {{- if not $it.autoscaling.enabled }}
  replicas: {{ int $it.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 25% }
  # Callers find a new replica in DNS before the next old one stops.
  minReadySeconds: 15
  selector:
    matchLabels:
      {{- include "threadle.pods" (list $ $name) | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "threadle.pods" (list $ $name) | nindent 8 }}
      annotations:
        checksum/config: {{ include "threadle.config" $ | sha256sum | quote }}
        {{- with $it.metrics }}
        prometheus.io/scrape: "true"
        prometheus.io/port: {{ int . | quote }}
        {{- end }}
        {{- with $it.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "threadle.name" $ }}-pods
      # A Service named like ours would otherwise add variables that start with THREADLE_.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add $.Values.graceSeconds 10 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      imagePullSecrets: {{ toJson $.Values.image.pullSecrets }}
      nodeSelector: {{ toJson $it.nodeSelector }}
      tolerations: {{ toJson $it.tolerations }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "threadle.pods" (list $ $name) | nindent 14 }}
      containers:
        - name: {{ $name }}
          image: "{{ $.Values.image.repository }}:{{ $.Values.image.tag | default $.Chart.AppVersion }}"
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          workingDir: /workspace
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          resources: {{ toJson $it.resources }}
          {{- if $isWorker }}
          args: [threadle-example-worker]
          {{- else if $it.metrics }}
          args: [threadle-{{ $name }}, "--listen=0.0.0.0:{{ int $it.port }}", "--metrics=0.0.0.0:{{ int $it.metrics }}"]
          ports:
            - { name: grpc, containerPort: {{ int $it.port }} }
            - { name: metrics, containerPort: {{ int $it.metrics }} }
          startupProbe:
            httpGet: { port: metrics, path: /livez }
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: { port: metrics, path: /livez }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { port: metrics, path: /readyz }
            periodSeconds: 3
            timeoutSeconds: 3
          {{- else }}
          args: [threadle-console, "--http=0.0.0.0:{{ int $it.port }}"]
          ports:
            - { name: web, containerPort: {{ int $it.port }} }
          {{- range list "livenessProbe" "readinessProbe" }}
          {{ . }}:
            httpGet: { port: web, path: /healthz, scheme: {{ include "threadle.scheme" $ | upper }} }
            timeoutSeconds: 5
          {{- end }}
          # A proxy goes on sending requests for a moment after the pod has begun to stop.
          lifecycle:
            preStop:
              exec: { command: [sleep, "5"] }
          {{- end }}
          envFrom: {{ toJson $it.envFrom }}
          env:
            {{- if $isWorker }}
            - { name: THREADLE_SERVER, value: {{ include "threadle.url" (list $ "gateway") | quote }} }
            {{- include "threadle.secretVariable" (list "THREADLE_TOKEN" $tokens "worker-token") | nindent 12 }}
            {{- if $tls }}
            - { name: THREADLE_CA, value: /etc/threadle/tls/ca.crt }
            - { name: THREADLE_CERT, value: /etc/threadle/tls/tls.crt }
            - { name: THREADLE_KEY, value: /etc/threadle/tls/tls.key }
            {{- end }}
            {{- else }}
            - { name: THREADLE_CONFIG, value: /etc/threadle/config/config.toml }
            - { name: THREADLE_LOG, value: {{ $.Values.telemetry.log | quote }} }
            - { name: THREADLE_LOG_FORMAT, value: {{ $.Values.telemetry.logFormat }} }
            {{- end }}
            {{- if $it.metrics }}
            {{- include "threadle.secretVariable" (list "THREADLE_TOKEN" $tokens "token") | nindent 12 }}
            {{- include "threadle.secretVariable" (list "THREADLE_SERVICE_TOKEN" $tokens "service-token") | nindent 12 }}
            {{- if $.Values.worker.enabled }}
            {{- include "threadle.secretVariable" (list "WORKER_TOKEN" $tokens "worker-token") | nindent 12 }}
            {{- end }}
            {{- end }}
            {{- with $database.secret }}
            {{- include "threadle.secretVariable" (list "DATABASE_PASSWORD" . "password") | nindent 12 }}
            {{- end }}
            {{- with $it.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
            - { name: workspace, mountPath: /workspace }
            {{- if not $isWorker }}
            - { name: config, mountPath: /etc/threadle/config, readOnly: true }
            {{- end }}
            {{- if $tls }}
            - { name: tls, mountPath: /etc/threadle/tls, readOnly: true }
            {{- end }}
            {{- if $database.caSecret }}
            - { name: database, mountPath: /etc/threadle/database, readOnly: true }
            {{- end }}
      volumes:
        - { name: tmp, emptyDir: {} }
        {{- if $claim }}
        - { name: workspace, persistentVolumeClaim: { claimName: {{ quote $claim }} } }
        {{- else }}
        - { name: workspace, emptyDir: {} }
        {{- end }}
        {{- if not $isWorker }}
        - { name: config, configMap: { name: {{ include "threadle.name" $ }}-config } }
        {{- end }}
        {{- if $tls }}
        - name: tls
          secret: { secretName: {{ include ($isWorker | ternary "threadle.clientSecret" "threadle.tlsSecret") $ | quote }} }
        {{- end }}
        {{- with $database.caSecret }}
        - name: database
          secret: { secretName: {{ quote . }}, items: [{ key: ca.crt, path: ca.crt }] }
        {{- end }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "threadle.metadata" (list . "pods") | nindent 2 }}
automountServiceAccountToken: false
