{{- $map := .Values.credentials.map }}
{{- $files := dict "credentials-map" (list $map.key $map.content) "ca-bundle" (list .Values.caBundle.key .Values.caBundle.pem) }}
{{- range $suffix, $file := $files }}
{{- if last $file }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "downshift.name" $ }}-{{ $suffix }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "downshift.labels" $ | nindent 4 }}
data:
  {{ first $file | quote }}: {{ last $file | toRawJson }}
{{- end }}
{{- end }}
