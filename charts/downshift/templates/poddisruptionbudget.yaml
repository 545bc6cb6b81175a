{{- if .Values.podDisruptionBudget.enabled -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "downshift.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  # A kind that cannot be listed makes every replica unready, which must not stop a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "downshift.labels" . | nindent 6 }}
{{- end }}
