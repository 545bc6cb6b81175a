# Made from charts/downshift/templates/servicemonitor.yaml by .ci/manifests.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: downshift
  namespace: "downshift"
  labels:
    app.kubernetes.io/name: downshift
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: downshift
  endpoints:
    - port: http
      path: /metrics
      interval: 30s
