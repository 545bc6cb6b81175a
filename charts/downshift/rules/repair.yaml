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
