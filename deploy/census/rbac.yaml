# Made from charts/downshift/templates/rbac-census.yaml by .ci/manifests.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: downshift-census
  labels:
    app.kubernetes.io/name: downshift
rules:
  # downshift asks for metadata only, but RBAC cannot tell: this grants every Secret's content.
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [list]
  - apiGroups: [""]
    resources: [namespaces/finalize]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: downshift-census
  labels:
    app.kubernetes.io/name: downshift
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: downshift-census
subjects:
  - kind: ServiceAccount
    name: downshift
    namespace: "downshift"
