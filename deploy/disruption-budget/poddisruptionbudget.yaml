# Made from charts/downshift/templates/poddisruptionbudget.yaml by .ci/manifests.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: downshift
  namespace: "downshift"
  labels:
    app.kubernetes.io/name: downshift
spec:
  maxUnavailable: 1
  # A kind that cannot be listed makes every replica unready, which must not stop a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: downshift
