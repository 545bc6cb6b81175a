{{/*
The pod's volumes, as a YAML map with the list `all`. Each has a `name`, a `path` and a `source`.
None is mounted with subPath, under which the kubelet would never update the file.
*/}}
{{- define "downshift.volumes" -}}
{{- $name := include "downshift.name" . -}}
{{- $credentials := .Values.credentials -}}
all:
{{- with $credentials.map }}
{{- if or .content .configMapName .secretName }}
  - name: credentials-map
    path: /etc/downshift/credentials-map
    source:
      {{- if .secretName }}
      secret:
        secretName: {{ quote .secretName }}
      {{- else }}
      configMap:
        name: {{ .configMapName | default (print $name "-credentials-map") | quote }}
      {{- end }}
        items:
          - key: {{ quote .key }}
            path: map.yaml
{{- end }}
{{- end }}
{{- range $index, $secret := $credentials.mountedSecrets }}
  - name: credentials-{{ $index }}
    path: /etc/downshift/credentials/{{ $secret }}
    source:
      secret:
        secretName: {{ quote $secret }}
{{- end }}
{{- range $cloud, $it := pick $credentials "azure" "aws" }}
{{- if or $it.clientId $it.roleArn }}
  - name: {{ $cloud }}-token
    path: /var/run/secrets/downshift/{{ $cloud }}
    source:
      projected:
        sources:
          - serviceAccountToken:
              audience: {{ quote $it.audience }}
              expirationSeconds: 3600
              path: token
{{- end }}
{{- end }}
{{- with .Values.caBundle }}
{{- if or .pem .configMapName }}
  - name: ca-bundle
    path: /etc/downshift/ca-bundle
    source:
      configMap:
        name: {{ .configMapName | default (print $name "-ca-bundle") | quote }}
        items:
          - key: {{ quote .key }}
            path: ca-bundle.crt
{{- end }}
{{- end }}
{{- end }}
