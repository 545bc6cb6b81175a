{{- range $namespace, $secrets := .Values.credentials.readableSecrets }}
{{- $rule := dict "apiGroups" (list "") "resources" (list "secrets") "resourceNames" $secrets "verbs" (list "get") }}
---
{{ include "downshift.role" (dict "root" $ "name" (print (include "downshift.name" $) "-secrets") "namespace" $namespace "rules" (list $rule | toYaml)) }}
{{- end }}
