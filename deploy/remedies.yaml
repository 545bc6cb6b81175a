# Made from charts/downshift/templates/rbac-remedies.yaml by .ci/manifests.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: downshift-remedies
  labels:
    app.kubernetes.io/name: downshift
rules:
  # To remove an annotation that the operator cannot parse.
  - apiGroups: [hypershift.openshift.io]
    resources: [hostedclusters]
    verbs: [patch]
  # To unpause.
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters, machinedeployments, machinesets, machines]
    verbs: [patch]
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
    verbs: [patch]
  - apiGroups: [capi-provider.agent-install.openshift.io]
    resources: [agentclusters, agentmachines]
    verbs: [patch]
  - apiGroups: [openstack.k-orc.cloud]
    resources: [images]
    verbs: [patch]
  # To lift the gate.
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [capi-provider]
    verbs: [patch]
  # To bring back a namespace that was finalized over its content, so that the content can go.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [create]

  # To release finalizers. The rules above serve for that too.
  - apiGroups: [hypershift.openshift.io]
    resources: [nodepools, hostedcontrolplanes, awsendpointservices, azureprivatelinkservices]
    verbs: [patch]
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [cluster-api]
    verbs: [patch]

  # To delete what a controller should have. Never a HostedCluster: this starts no deletion.
  - apiGroups: [hypershift.openshift.io]
    resources: [nodepools, hostedcontrolplanes, awsendpointservices, azureprivatelinkservices, gcpprivateserviceconnects]
    verbs: [delete]
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters, machinedeployments, machinesets, machines]
    verbs: [delete]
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
    verbs: [delete]
  - apiGroups: [capi-provider.agent-install.openshift.io]
    resources: [agentclusters, agentmachines]
    verbs: [delete]
  - apiGroups: [openstack.k-orc.cloud]
    resources: [images]
    verbs: [delete]
  - apiGroups: [kubevirt.io]
    resources: [virtualmachines, virtualmachineinstances]
    verbs: [delete]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [delete]
  # On KubeVirt, to see whether a namespace holds the guest's volumes.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [list]

  # What the operator deletes last, for when it is down. Without these rules such a HostedCluster
  # keeps its finalizer until the operator is back.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles, clusterrolebindings]
    verbs: [list, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings]
    verbs: [get]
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
    namespace: "downshift"
