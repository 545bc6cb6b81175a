# Made from charts/downshift/templates/rbac.yaml by .ci/manifests.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: downshift
  namespace: "downshift"
  labels:
    app.kubernetes.io/name: downshift
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: downshift-observe
  labels:
    app.kubernetes.io/name: downshift
rules:
  - apiGroups: [hypershift.openshift.io]
    resources: [hostedclusters, nodepools]
    verbs: [get, list, watch]
  - apiGroups: [hypershift.openshift.io]
    resources: [hostedcontrolplanes, awsendpointservices, azureprivatelinkservices, gcpprivateserviceconnects]
    verbs: [list, watch]
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters, machinedeployments, machinesets, machines]
    verbs: [list, watch]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources:
      - awsclusters
      - awsmachines
      - azureclusters
      - azuremachines
      - gcpclusters
      - gcpmachines
      - ibmpowervsclusters
      - ibmpowervsimages
      - ibmpowervsmachines
      - kubevirtclusters
      - kubevirtmachines
      - openstackclusters
      - openstackmachines
      - openstackservers
    verbs: [list, watch]
  - apiGroups: [capi-provider.agent-install.openshift.io]
    resources: [agentclusters, agentmachines]
    verbs: [list, watch]
  - apiGroups: [openstack.k-orc.cloud]
    resources: [images]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  # Each is listed by name, which RBAC can restrict.
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [operator, cluster-api, capi-provider, control-plane-operator, kube-apiserver]
    verbs: [list, watch]
  # On KubeVirt this cluster is the cloud, which every level reads.
  - apiGroups: [kubevirt.io]
    resources: [virtualmachines, virtualmachineinstances]
    verbs: [get]

  - apiGroups: [hypershift.openshift.io]
    resources: [hostedclusters/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # The ledger's copy in kube-system. A Role there would be moved by an overlay's `namespace`.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [downshift-ledger]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: downshift-observe
  labels:
    app.kubernetes.io/name: downshift
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: downshift-observe
subjects:
  - kind: ServiceAccount
    name: downshift
    namespace: "downshift"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: downshift
  namespace: "downshift"
  labels:
    app.kubernetes.io/name: downshift
rules:
  # The ledger, and the receipts beside it.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: downshift
  namespace: "downshift"
  labels:
    app.kubernetes.io/name: downshift
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: downshift
subjects:
  - kind: ServiceAccount
    name: downshift
    namespace: "downshift"
