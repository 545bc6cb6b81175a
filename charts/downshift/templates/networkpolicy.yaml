{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "downshift.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "downshift.labels" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- /* A rule with an empty `from` would let everyone in. */}}
  {{- with .Values.networkPolicy.from }}
  ingress:
    - ports:
        - port: http
      from:
        {{- toYaml . | nindent 8 }}
  {{- end }}
  egress:
    # DNS. OpenShift's pods serve it on 5353.
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
        - {port: 5353, protocol: UDP}
        - {port: 5353, protocol: TCP}
    # The API server and the clouds, whose addresses are not fixed.
    - ports:
        - port: 443
        - port: 6443
        {{- with .Values.proxy.url }}
        {{- $scheme := hasPrefix "https:" . | ternary "443" "80" }}
        - port: {{ trimSuffix "/" . | regexFind ":[0-9]+$" | trimPrefix ":" | default $scheme }}
        {{- end }}
    {{- with .Values.networkPolicy.extraEgress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
