{{- define "threadle.monitoringMetadata" -}}
{{ include "threadle.metadata" . }}
  {{- with (index . 0).Values.telemetry.labels }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}
{{- if .Values.telemetry.operator }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "threadle.monitoringMetadata" (list . "pods") | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "threadle.selector" . | nindent 6 }}
  podMetricsEndpoints: [{ port: metrics }]
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "threadle.monitoringMetadata" (list . "alerts") | nindent 2 }}
spec:
  {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.telemetry.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "threadle.monitoringMetadata" (list . "dashboard") | nindent 2 }}
    grafana_dashboard: "1"
data:
  threadle.json: {{ .Files.Get "monitoring/dashboard.json" | toJson }}
{{- end }}
