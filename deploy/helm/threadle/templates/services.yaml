{{- range $name, $it := include "threadle.components" . | fromYaml }}
{{- if $it.port }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "threadle.metadata" (list $ $name) | nindent 2 }}
spec:
  selector:
    {{- include "threadle.pods" (list $ $name) | nindent 4 }}
  {{- if $it.metrics }}
  # Headless, so that its name stands for every replica and callers spread over them.
  clusterIP: None
  {{- end }}
  ports:
    {{- $plain := $it.metrics | empty | ternary "http" "grpc" }}
    # A mesh reads the protocol from the name.
    - name: {{ eq $.Values.tls.mode "mesh" | ternary $plain "tls" }}
      port: {{ int $it.port }}
{{- end }}
{{- end }}
