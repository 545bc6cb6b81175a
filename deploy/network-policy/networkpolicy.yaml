# Made from charts/downshift/templates/networkpolicy.yaml by .ci/manifests.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: downshift
  namespace: "downshift"
  labels:
    app.kubernetes.io/name: downshift
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: downshift
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - port: http
      from:
        - namespaceSelector:
            matchExpressions:
            - key: kubernetes.io/metadata.name
              operator: In
              values:
              - monitoring
              - openshift-monitoring
              - openshift-user-workload-monitoring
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
