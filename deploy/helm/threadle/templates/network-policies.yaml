{{- if .Values.networkPolicy.enabled }}
{{- range $name, $it := include "threadle.components" . | fromYaml }}
{{- $callers := $it.public | empty | ternary list $.Values.networkPolicy.clients }}
{{- range $it.callers }}
  {{- $labels := include "threadle.pods" (list $ .) | fromYaml }}
  {{- $callers = append $callers (dict "podSelector" (dict "matchLabels" $labels)) }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "threadle.metadata" (list $ $name) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "threadle.pods" (list $ $name) | nindent 6 }}
  policyTypes: [Ingress]
  {{- /* A rule with an empty `from` would admit everybody. */}}
  ingress:
    {{- with $callers }}
    - ports: [{ port: {{ int $it.port }} }]
      from:
        {{- toYaml . | nindent 8 }}
    {{- end }}
    {{- if and $it.metrics $.Values.networkPolicy.monitoring }}
    - ports: [{ port: {{ int $it.metrics }} }]
      from:
        {{- toYaml $.Values.networkPolicy.monitoring | nindent 8 }}
    {{- end }}
{{- end }}
{{- end }}
