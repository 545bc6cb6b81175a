{{/* The release `downshift` gets the names and the selector that deploy/ has. */}}
{{- define "downshift.name" -}}
{{- contains "downshift" .Release.Name | ternary .Release.Name (print .Release.Name "-downshift") -}}
{{- end }}

{{- define "downshift.labels" -}}
app.kubernetes.io/name: {{ include "downshift.name" . }}
{{- end }}

{{/* The metadata of an object that has the release's name, without the key `metadata`. */}}
{{- define "downshift.metadata" -}}
name: {{ include "downshift.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "downshift.labels" . | nindent 2 }}
{{- end }}

{{/* A role and its binding, from `root`, `name`, `rules` and, for a Role, `namespace`. */}}
{{- define "downshift.role" -}}
{{- $kind := empty .namespace | ternary "ClusterRole" "Role" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{- template "downshift.roleMetadata" . }}
rules:
  {{- regexReplaceAll "(?m)^ +$" (trim .rules | nindent 2) "" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{- template "downshift.roleMetadata" . }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ .name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "downshift.name" .root }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}

{{- define "downshift.roleMetadata" }}
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "downshift.labels" .root | nindent 4 }}
{{- end }}

{{/* Refuses values that the controller would exit on, or that would have no effect. */}}
{{- define "downshift.check" -}}
{{- range $name := list "census" "orphanAfter" "deleteGuestData" }}
  {{- if and (get $.Values $name) (ne $.Values.remedies "finish") }}
    {{- fail (print $name " needs remedies: finish") }}
  {{- end }}
{{- end }}
{{- range .Values.extraArgs }}
  {{- if regexMatch "^--(remedies|listen|ledger-namespace)(=|$)" . }}
    {{- fail (print "extraArgs cannot have " . ": the chart sets it, to match the roles and probes") }}
  {{- end }}
{{- end }}
{{- with .Values.credentials.azure }}
  {{- if and (or .clientId .tenantId) (not (and .clientId .tenantId)) }}
    {{- fail "credentials.azure needs both clientId and tenantId" }}
  {{- end }}
{{- end }}
{{- with .Values.credentials.map }}
  {{- if gt (list .content .configMapName .secretName | compact | len) 1 }}
    {{- fail "credentials.map takes only one of content, configMapName and secretName" }}
  {{- end }}
{{- end }}
{{- if and .Values.caBundle.pem .Values.caBundle.configMapName }}
  {{- fail "caBundle takes only one of pem and configMapName" }}
{{- end }}
{{- end }}
