{{- if ne .Values.remedies "none" -}}
{{- $rules := .Files.Get "rules/repair.yaml" -}}
{{- if eq .Values.remedies "finish" -}}
{{- $rules = print $rules "\n" (.Files.Get "rules/finish.yaml") -}}
{{- end -}}
{{ include "downshift.role" (dict "root" . "name" (print (include "downshift.name" .) "-remedies") "rules" $rules) }}
{{- end }}
