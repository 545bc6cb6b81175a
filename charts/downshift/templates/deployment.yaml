{{- include "downshift.check" . -}}
{{- $name := include "downshift.name" . -}}
{{- $credentials := .Values.credentials -}}
{{- $volumes := (include "downshift.volumes" . | fromYaml).all -}}
{{- $annotations := deepCopy .Values.podAnnotations -}}
{{- /* The bundle is read once, so a new one needs new pods. */ -}}
{{- with .Values.caBundle.pem }}{{ $_ := set $annotations "checksum/ca-bundle" (sha256sum .) }}{{ end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "downshift.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "downshift.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "downshift.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with $annotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      # No user id, so that OpenShift can assign one.
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "downshift.labels" . | nindent 14 }}
      {{- range $key, $value := pick .Values "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with $value }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      containers:
        - name: controller
          {{- with .Values.image }}
          {{- if .digest }}
          image: {{ print .repository "@" .digest | quote }}
          {{- else }}
          image: {{ print .repository ":" (.tag | default $.Chart.AppVersion) | quote }}
          {{- end }}
          {{- with .pullPolicy }}
          imagePullPolicy: {{ . }}
          {{- end }}
          {{- end }}
          args:
            - controller
            - --listen=0.0.0.0:8080
            {{- /* The default is left out, so that deploy/'s overlays can add the flag. */}}
            {{- if ne .Values.remedies "finish" }}
            - --remedies={{ .Values.remedies }}
            {{- end }}
            {{- with .Values.orphanAfter }}
            - --orphan-after={{ . }}
            {{- end }}
            {{- if .Values.deleteGuestData }}
            - --delete-guest-data
            {{- end }}
            {{- if or $credentials.map.content $credentials.map.configMapName $credentials.map.secretName }}
            - --credentials-map=/etc/downshift/credentials-map/map.yaml
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: DOWNSHIFT_LEDGER_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            # The default is a thread for each of the node's cores.
            - name: TOKIO_WORKER_THREADS
              value: "2"
            {{- with $credentials.azure.subscriptionId }}
            - name: AZURE_SUBSCRIPTION_ID
              value: {{ quote . }}
            {{- end }}
            {{- with $credentials.azure.clientId }}
            - name: AZURE_CLIENT_ID
              value: {{ quote . }}
            - name: AZURE_TENANT_ID
              value: {{ quote $credentials.azure.tenantId }}
            - name: AZURE_FEDERATED_TOKEN_FILE
              value: /var/run/secrets/downshift/azure/token
            {{- end }}
            {{- with $credentials.aws.roleArn }}
            - name: AWS_ROLE_ARN
              value: {{ quote . }}
            - name: AWS_WEB_IDENTITY_TOKEN_FILE
              value: /var/run/secrets/downshift/aws/token
            {{- end }}
            {{- with .Values.proxy.url }}
            - name: HTTPS_PROXY
              value: {{ quote . }}
            - name: NO_PROXY
              value: {{ append $.Values.proxy.noProxy "$(KUBERNETES_SERVICE_HOST)" | join "," | quote }}
            {{- end }}
            {{- if or .Values.caBundle.pem .Values.caBundle.configMapName }}
            - name: SSL_CERT_FILE
              value: /etc/downshift/ca-bundle/ca-bundle.crt
            # With the file alone, the AWS SDK would stop trusting the image's authorities.
            - name: SSL_CERT_DIR
              value: /etc/ssl/certs
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          envFrom:
            # The cloud's variables, such as AZURE_CLIENT_ID.
            - secretRef:
                name: {{ $credentials.secretName | default "downshift-cloud" | quote }}
                optional: {{ empty $credentials.secretName }}
          ports:
            - name: http
              containerPort: 8080
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
      {{- with $volumes }}
          volumeMounts:
            {{- range . }}
            - name: {{ .name }}
              mountPath: {{ .path }}
              readOnly: true
            {{- end }}
      volumes:
        {{- range . }}
        - name: {{ .name }}
          {{- toYaml .source | nindent 10 }}
        {{- end }}
      {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "downshift.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "downshift.labels" . | nindent 4 }}
  ports:
    - name: http
      port: 8080
      targetPort: http
