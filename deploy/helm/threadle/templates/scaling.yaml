{{- range $name, $it := include "threadle.components" . | fromYaml }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "threadle.metadata" (list $ $name) | nindent 2 }}
spec:
  maxUnavailable: {{ int $it.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "threadle.pods" (list $ $name) | nindent 6 }}
{{- if $it.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "threadle.metadata" (list $ $name) | nindent 2 }}
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: {{ include "threadle.name" $ }}-{{ $name }} }
  minReplicas: {{ int $it.replicas }}
  maxReplicas: {{ int $it.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: {{ int $it.autoscaling.cpuPercent }} }
  behavior:
    # A turn that outlasts the grace period is interrupted, so replicas go slowly.
    scaleDown:
      stabilizationWindowSeconds: 600
      policies: [{ type: Pods, value: 1, periodSeconds: 120 }]
{{- end }}
{{- end }}
