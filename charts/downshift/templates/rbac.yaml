{{- $name := include "downshift.name" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "downshift.metadata" . | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
---
{{ include "downshift.role" (dict "root" . "name" (print $name "-observe") "rules" (.Files.Get "rules/observe.yaml")) }}
---
{{ include "downshift.role" (dict "root" . "name" $name "namespace" .Release.Namespace "rules" (.Files.Get "rules/own-namespace.yaml")) }}
