apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: downshift-remedies
  labels:
    app.kubernetes.io/name: downshift
rules:
  # No delete: the controller never starts a deletion.
  - apiGroups: [hypershift.openshift.io]
    resources: [hostedclusters]
    verbs: [patch]
  - apiGroups: [hypershift.openshift.io]
    resources: [nodepools, hostedcontrolplanes, awsendpointservices, azureprivatelinkservices, gcpprivateserviceconnects]
    verbs: [patch, delete]
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters, machinedeployments, machinesets, machines]
    verbs: [patch, delete]
  - apiGroups: [kubevirt.io]
    resources: [virtualmachines, virtualmachineinstances]
    verbs: [get, delete]
  # On KubeVirt, to see whether a namespace holds the guest's volumes.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [list]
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
    verbs: [patch, delete]
  - apiGroups: [capi-provider.agent-install.openshift.io]
    resources: [agentclusters, agentmachines]
    verbs: [patch, delete]
  - apiGroups: [openstack.k-orc.cloud]
    resources: [images]
    verbs: [patch, delete]
  # To lift the gate, and to release the operator's finalizer.
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [capi-provider, cluster-api]
    verbs: [patch]
  # Create brings back a namespace that was finalized over its content, so that the content can go.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [create, delete]

  # What the operator deletes last, for when it is down. Without these rules such a HostedCluster
  # keeps its finalizer until the operator is back.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles, clusterrolebindings]
    verbs: [get, list, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [get, delete]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: downshift-remedies
  labels:
    app.kubernetes.io/name: downshift
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: downshift-remedies
subjects:
  - kind: ServiceAccount
    name: downshift
    namespace: downshift
