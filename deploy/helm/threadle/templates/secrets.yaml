{{- /* An upgrade finds what the installation made. `helm template` cannot, and makes it anew. */}}
{{- $name := include "threadle.name" . }}
{{- if not .Values.tokens.secret }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (printf "%s-tokens" $name)).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "threadle.metadata" (list . "tokens") | nindent 2 }}
data:
  {{- range list "token" "service-token" "worker-token" }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 48 | b64enc) }}
  {{- end }}
{{- end }}
{{- if and (ne .Values.tls.mode "mesh") (not .Values.tls.secret) }}
{{- $server := (lookup "v1" "Secret" .Release.Namespace (printf "%s-tls" $name)).data }}
{{- $client := (lookup "v1" "Secret" .Release.Namespace (printf "%s-client-tls" $name)).data }}
{{- if not (and $server $client) }}
  {{- $days := 3650 }}
  {{- $ca := genCA $name $days }}
  {{- $hosts := include "threadle.hosts" (list . "thread" "gateway" "step" "bus" "console") | fromJsonArray }}
  {{- /* `localhost` is for `kubectl port-forward`. */}}
  {{- $own := genSignedCert (printf "%s-server" $name) nil (append $hosts "localhost") $days $ca }}
  {{- $server = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $own.Cert) "tls.key" (b64enc $own.Key) }}
  {{- /* It names no host, so whoever holds it cannot pass for a service. */}}
  {{- $own = genSignedCert (printf "%s-client" $name) nil nil $days $ca }}
  {{- $client = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $own.Cert) "tls.key" (b64enc $own.Key) }}
{{- end }}
{{- range $suffix, $data := dict "tls" $server "client-tls" $client }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  {{- include "threadle.metadata" (list $ $suffix) | nindent 2 }}
data:
  {{- toYaml $data | nindent 2 }}
{{- end }}
{{- end }}
