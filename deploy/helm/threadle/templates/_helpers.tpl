{{/* What every object's name starts with. It leaves room for the longest suffix. */}}
{{- define "threadle.name" -}}
{{- $name := contains "threadle" .Release.Name | ternary .Release.Name (printf "%s-threadle" .Release.Name) -}}
{{- $name | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{- define "threadle.selector" -}}
app.kubernetes.io/name: threadle
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "threadle.labels" -}}
{{ include "threadle.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes the root and a suffix. */}}
{{- define "threadle.metadata" -}}
{{- $root := index . 0 -}}
name: {{ include "threadle.name" $root }}-{{ index . 1 }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "threadle.labels" $root | nindent 2 }}
{{- end }}

{{/* Takes the root and a component's name. */}}
{{- define "threadle.pods" -}}
{{ include "threadle.selector" (index . 0) }}
app.kubernetes.io/component: {{ index . 1 }}
{{- end }}

{{/* Each enabled component by name: its values over the defaults, its ports, and who calls it. */}}
{{- define "threadle.components" -}}
{{- $fixed := dict
  "thread" (dict "port" 7460 "metrics" 7470 "callers" (list "gateway" "console") "public" true)
  "console" (dict "port" 7461 "public" true)
  "step" (dict "port" 7462 "metrics" 7472 "callers" (list "thread" "gateway" "bus"))
  "gateway" (dict "port" 7463 "metrics" 7473 "callers" (list "thread" "worker") "public" true)
  "bus" (dict "port" 7464 "metrics" 7474 "callers" (list "thread" "gateway"))
  "worker" (dict) -}}
{{- $enabled := dict -}}
{{- range $name, $facts := $fixed -}}
  {{- $own := index $.Values $name -}}
  {{- if dig "enabled" true $own -}}
    {{- $_ := set $enabled $name (mergeOverwrite (deepCopy $.Values.defaults) $own $facts) -}}
  {{- end -}}
{{- end -}}
{{- toYaml $enabled -}}
{{- end }}

{{- define "threadle.scheme" -}}
{{- eq .Values.tls.mode "mesh" | ternary "http" "https" -}}
{{- end }}

{{/* Takes the root and a component's name. Pods of the release share a namespace. */}}
{{- define "threadle.url" -}}
{{- $root := index . 0 -}}
{{- $component := index (include "threadle.components" $root | fromYaml) (index . 1) -}}
{{ include "threadle.scheme" $root }}://{{ include "threadle.name" $root }}-{{ index . 1 }}:{{ int $component.port }}
{{- end }}

{{/* Takes the root and some components' names. Gives the DNS names of their services. */}}
{{- define "threadle.hosts" -}}
{{- $root := index . 0 -}}
{{- $hosts := $root.Values.tls.hosts -}}
{{- range rest . -}}
  {{- $short := printf "%s-%s" (include "threadle.name" $root) . -}}
  {{- $long := printf "%s.%s" $short $root.Release.Namespace -}}
  {{- $hosts = concat $hosts (list $short $long (printf "%s.svc" $long) (printf "%s.svc.cluster.local" $long)) -}}
{{- end -}}
{{- toJson $hosts -}}
{{- end }}

{{- define "threadle.tokenSecret" -}}
{{- .Values.tokens.secret | default (printf "%s-tokens" (include "threadle.name" .)) -}}
{{- end }}

{{- define "threadle.tlsSecret" -}}
{{- .Values.tls.secret | default (printf "%s-tls" (include "threadle.name" .)) -}}
{{- end }}

{{- define "threadle.clientSecret" -}}
{{- if and .Values.tls.secret (not .Values.tls.clientSecret) -}}
  {{- fail "with tls.secret, the example worker needs tls.clientSecret" -}}
{{- end -}}
{{- .Values.tls.clientSecret | default (printf "%s-client-tls" (include "threadle.name" .)) -}}
{{- end }}

{{/* Takes a variable's name, a Secret's name and a key. */}}
{{- define "threadle.secretVariable" -}}
- name: {{ index . 0 }}
  valueFrom:
    secretKeyRef: { name: {{ index . 1 | quote }}, key: {{ index . 2 }} }
{{- end }}
