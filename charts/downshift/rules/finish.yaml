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
