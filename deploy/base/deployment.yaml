# Made from charts/downshift/templates/deployment.yaml by .ci/manifests.
apiVersion: v1
kind: Service
metadata:
  name: downshift
  namespace: "downshift"
  labels:
    app.kubernetes.io/name: downshift
spec:
  selector:
    app.kubernetes.io/name: downshift
  ports:
    - name: http
      port: 8080
      targetPort: http
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: downshift
  namespace: "downshift"
  labels:
    app.kubernetes.io/name: downshift
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: downshift
  template:
    metadata:
      labels:
        app.kubernetes.io/name: downshift
    spec:
      serviceAccountName: downshift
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
              app.kubernetes.io/name: downshift
      containers:
        - name: controller
          image: "localhost/downshift:0.1.0"
          args:
            - controller
            - --listen=0.0.0.0:8080
          env:
            - name: DOWNSHIFT_LEDGER_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            # The default is a thread for each of the node's cores.
            - name: TOKIO_WORKER_THREADS
              value: "2"
          envFrom:
            # The cloud's variables, such as AZURE_CLIENT_ID.
            - secretRef:
                name: "downshift-cloud"
                optional: true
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
            limits:
              memory: 512Mi
            requests:
              cpu: 20m
              memory: 100Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
