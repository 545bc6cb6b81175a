{{- if .Values.census -}}
{{ include "downshift.role" (dict "root" . "name" (print (include "downshift.name" .) "-census") "rules" (.Files.Get "rules/census.yaml")) }}
{{- end }}
