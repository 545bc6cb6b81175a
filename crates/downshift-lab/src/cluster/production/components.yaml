# A highly available control plane on Azure: 78 pods, as in OpenShift's sizing guidance for hosted control planes.
#
# Counted in openshift/hypershift 3ee9615567, in the AROSwift fixtures under
# control-plane-operator/controllers/hostedcontrolplane/testdata/, and for the last three of those under
# hypershift-operator/controllers/hostedcluster/testdata/. `bytes` is the pod template as JSON.
components:
  - {name: azure-cloud-controller-manager, app: cloud-controller-manager, replicas: 1, bytes: 3106, volumes: 4, mounts: 4, env: 0,
     containers: [cloud-controller-manager],
     secrets: [azure-cloud-config, service-network-admin-kubeconfig]}
  - {name: catalog-operator, replicas: 1, bytes: 4562, volumes: 6, mounts: 9, env: 7,
     containers: [catalog-operator, konnectivity-proxy-socks5], init: [availability-prober],
     secrets: [catalog-operator-serving-cert, konnectivity-client, metrics-client, service-network-admin-kubeconfig],
     config_maps: [konnectivity-ca-bundle]}
  - {name: certified-operators-catalog, replicas: 1, bytes: 3553, volumes: 3, mounts: 5, env: 0,
     containers: [registry], init: [extract-utilities, extract-content]}
  - {name: cluster-autoscaler, replicas: 1, bytes: 3907, volumes: 2, mounts: 2, env: 1,
     containers: [cluster-autoscaler], init: [availability-prober]}
  - {name: cluster-image-registry-operator, replicas: 1, bytes: 5558, volumes: 7, mounts: 8, env: 9,
     containers: [cluster-image-registry-operator], init: [apiserver-token-minter],
     secrets: [cluster-image-registry-operator, root-ca, service-network-admin-kubeconfig],
     config_maps: [image-registry-controller-config]}
  - {name: cluster-network-operator, replicas: 1, bytes: 10881, volumes: 7, mounts: 19, env: 41,
     containers: [cluster-network-operator, client-token-minter, konnectivity-proxy-socks5], init: [availability-prober, remove-old-cno, init-client-token-minter, rewrite-config],
     secrets: [konnectivity-client, root-ca, service-network-admin-kubeconfig],
     config_maps: [konnectivity-ca-bundle]}
  - {name: cluster-node-tuning-operator, replicas: 1, bytes: 3413, volumes: 5, mounts: 5, env: 8,
     containers: [cluster-node-tuning-operator],
     secrets: [metrics-client, node-tuning-operator-tls, service-network-admin-kubeconfig],
     config_maps: [trusted-ca]}
  - {name: cluster-policy-controller, replicas: 2, bytes: 3515, volumes: 5, mounts: 5, env: 1,
     containers: [cluster-policy-controller], init: [availability-prober],
     secrets: [cluster-policy-controller-cert, service-network-admin-kubeconfig],
     config_maps: [client-ca, cluster-policy-controller-config]}
  - {name: cluster-storage-operator, replicas: 1, bytes: 6862, volumes: 4, mounts: 5, env: 45,
     containers: [cluster-storage-operator], init: [availability-prober],
     secrets: [cluster-storage-operator-serving-cert, service-network-admin-kubeconfig],
     config_maps: [cluster-storage-operator-config]}
  - {name: cluster-version-operator, replicas: 1, bytes: 14137, volumes: 5, mounts: 9, env: 6,
     containers: [cluster-version-operator], init: [availability-prober, prepare-payload, bootstrap],
     secrets: [cvo-server, service-network-admin-kubeconfig]}
  - {name: community-operators-catalog, replicas: 1, bytes: 3553, volumes: 3, mounts: 5, env: 0,
     containers: [registry], init: [extract-utilities, extract-content]}
  - {name: control-plane-pki-operator, replicas: 1, bytes: 3140, volumes: 3, mounts: 3, env: 4,
     containers: [control-plane-pki-operator],
     config_maps: [control-plane-pki-operator-config, openshift-config-managed-trusted-ca-bundle]}
  - {name: csi-snapshot-controller-operator, replicas: 1, bytes: 3742, volumes: 4, mounts: 5, env: 4,
     containers: [csi-snapshot-controller-operator], init: [availability-prober],
     secrets: [csi-snapshot-controller-operator-serving-cert, service-network-admin-kubeconfig],
     config_maps: [csi-snapshot-controller-operator-config]}
  - {name: dns-operator, replicas: 1, bytes: 2864, volumes: 2, mounts: 3, env: 5,
     containers: [dns-operator], init: [availability-prober],
     secrets: [dns-operator-service-account-kubeconfig]}
  - {name: endpoint-resolver, replicas: 2, bytes: 2774, volumes: 2, mounts: 2, env: 1,
     containers: [endpoint-resolver],
     secrets: [endpoint-resolver-serving-cert]}
  - {name: etcd, replicas: 3, bytes: 10965, volumes: 7, mounts: 20, env: 28,
     containers: [etcd, etcd-metrics, healthz], init: [ensure-dns, reset-member],
     secrets: [etcd-client-tls, etcd-peer-tls, etcd-server-tls],
     config_maps: [etcd-ca, etcd-metrics-ca]}
  - {name: hosted-cluster-config-operator, replicas: 1, bytes: 5596, volumes: 5, mounts: 6, env: 8,
     containers: [hosted-cluster-config-operator], init: [availability-prober],
     secrets: [hcco-kubeconfig],
     config_maps: [kubelet-client-ca, openshift-config-managed-trusted-ca-bundle, root-ca]}
  - {name: ignition-server-proxy, replicas: 2, bytes: 3356, volumes: 3, mounts: 3, env: 0,
     containers: [haproxy],
     secrets: [ignition-server-serving-cert],
     config_maps: [root-ca]}
  - {name: ignition-server, replicas: 2, bytes: 5113, volumes: 7, mounts: 8, env: 3,
     containers: [ignition-server], init: [fetch-feature-gate],
     secrets: [ignition-server],
     config_maps: [openshift-config-managed-trusted-ca-bundle]}
  - {name: ingress-operator, replicas: 1, bytes: 4786, volumes: 6, mounts: 8, env: 12,
     containers: [ingress-operator, konnectivity-proxy-https], init: [availability-prober],
     secrets: [ingress-operator-service-account-kubeconfig, konnectivity-client, service-network-admin-kubeconfig],
     config_maps: [konnectivity-ca-bundle]}
  - {name: konnectivity-agent, replicas: 2, bytes: 3515, volumes: 3, mounts: 3, env: 0,
     containers: [konnectivity-agent],
     secrets: [konnectivity-agent],
     config_maps: [konnectivity-ca-bundle]}
  - {name: kube-apiserver, replicas: 3, bytes: 17142, volumes: 32, mounts: 41, env: 10,
     containers: [kube-apiserver, bootstrap, konnectivity-server, audit-logs, azure-workload-identity-webhook, azure-kms-provider-active], init: [pre-pull-image-kube-apiserver, init-bootstrap-render, init-auth-bootstrap-render, wait-for-etcd],
     secrets: [azure-kms-config, azure-workload-identity-webhook-kubeconfig, azure-workload-identity-webhook-serving-cert, etcd-client-tls, kas-aggregator-crt, kas-authentication-token-webhook-config, kas-bootstrap-container-kubeconfig, kas-kubelet-client-crt, kas-secret-encryption-config, kas-server-crt, kas-server-private-crt, konnectivity-client, konnectivity-cluster, konnectivity-server, localhost-kubeconfig, sa-signing-key],
     config_maps: [aggregator-client-ca, auth-config, client-ca, etcd-ca, kas-audit-config, kas-config, kas-egress-selector-config, konnectivity-ca-bundle, oauth-metadata]}
  - {name: kube-controller-manager, replicas: 2, bytes: 10760, volumes: 10, mounts: 10, env: 0,
     containers: [kube-controller-manager], init: [availability-prober],
     secrets: [cluster-signer-ca, kcm-server, kube-controller-manager-kubeconfig, sa-signing-key],
     config_maps: [kcm-config, recycler-config, root-ca]}
  - {name: kube-scheduler, replicas: 2, bytes: 8360, volumes: 4, mounts: 4, env: 0,
     containers: [kube-scheduler], init: [availability-prober],
     secrets: [kube-scheduler-kubeconfig, scheduler-server],
     config_maps: [kube-scheduler]}
  - {name: kube-storage-version-migrator, replicas: 1, bytes: 2306, volumes: 2, mounts: 2, env: 2,
     containers: [migrator],
     secrets: [service-network-admin-kubeconfig]}
  - {name: machine-approver, replicas: 1, bytes: 3178, volumes: 3, mounts: 3, env: 0,
     containers: [machine-approver], init: [availability-prober],
     secrets: [service-network-admin-kubeconfig],
     config_maps: [machine-approver-config]}
  - {name: metrics-proxy, replicas: 2, bytes: 3415, volumes: 5, mounts: 5, env: 1,
     containers: [metrics-proxy],
     secrets: [cluster-signer-ca, endpoint-resolver-ca, metrics-proxy-serving-cert],
     config_maps: [metrics-proxy-config]}
  - {name: oauth-openshift, replicas: 3, bytes: 7542, volumes: 13, mounts: 21, env: 6,
     containers: [oauth-openshift, audit-logs, konnectivity-proxy-https, konnectivity-proxy-socks5], init: [availability-prober],
     secrets: [konnectivity-client, oauth-openshift-default-error-template, oauth-openshift-default-login-template, oauth-openshift-default-provider-selection-template, oauth-openshift-session, oauth-server-crt, service-network-admin-kubeconfig],
     config_maps: [konnectivity-ca-bundle, oauth-master-ca-bundle, oauth-openshift, oauth-openshift-audit]}
  - {name: olm-operator, replicas: 1, bytes: 4549, volumes: 6, mounts: 9, env: 7,
     containers: [olm-operator, konnectivity-proxy-socks5], init: [availability-prober],
     secrets: [konnectivity-client, metrics-client, olm-operator-serving-cert, service-network-admin-kubeconfig],
     config_maps: [konnectivity-ca-bundle]}
  - {name: openshift-apiserver, replicas: 3, bytes: 8636, volumes: 14, mounts: 20, env: 4,
     containers: [openshift-apiserver, audit-logs, kas-readiness-check, konnectivity-proxy-https], init: [availability-prober, oas-trust-anchor-generator],
     secrets: [etcd-client-tls, konnectivity-client, openshift-apiserver-cert, pull-secret, service-network-admin-kubeconfig],
     config_maps: [aggregator-client-ca, client-ca, etcd-ca, konnectivity-ca-bundle, openshift-apiserver, openshift-apiserver-audit]}
  - {name: openshift-controller-manager, replicas: 2, bytes: 3791, volumes: 5, mounts: 5, env: 2,
     containers: [openshift-controller-manager],
     secrets: [openshift-controller-manager-cert, service-network-admin-kubeconfig],
     config_maps: [client-ca, openshift-controller-manager-config]}
  - {name: openshift-oauth-apiserver, replicas: 3, bytes: 8620, volumes: 11, mounts: 16, env: 5,
     containers: [openshift-oauth-apiserver, audit-logs, kas-readiness-check, konnectivity-proxy-socks5], init: [availability-prober, wait-for-etcd],
     secrets: [etcd-client-tls, konnectivity-client, openshift-oauth-apiserver-cert, service-network-admin-kubeconfig],
     config_maps: [aggregator-client-ca, client-ca, etcd-ca, konnectivity-ca-bundle, openshift-oauth-apiserver-audit]}
  - {name: openshift-route-controller-manager, replicas: 2, bytes: 3918, volumes: 5, mounts: 5, env: 2,
     containers: [openshift-route-controller-manager],
     secrets: [openshift-route-controller-manager-cert, service-network-admin-kubeconfig],
     config_maps: [client-ca, openshift-route-controller-manager-config]}
  - {name: packageserver, replicas: 3, bytes: 5982, volumes: 7, mounts: 10, env: 5,
     containers: [packageserver, kas-readiness-check, konnectivity-proxy-socks5], init: [availability-prober],
     secrets: [konnectivity-client, packageserver-cert, service-network-admin-kubeconfig],
     config_maps: [konnectivity-ca-bundle]}
  - {name: redhat-operators-catalog, replicas: 1, bytes: 3541, volumes: 3, mounts: 5, env: 0,
     containers: [registry], init: [extract-utilities, extract-content]}
  - {name: router, app: private-router, replicas: 3, bytes: 3086, volumes: 2, mounts: 2, env: 0,
     containers: [router],
     config_maps: [router]}
  - {name: capi-provider, app: capi-provider-controller-manager, replicas: 1, bytes: 3959, volumes: 5, mounts: 7, env: 3,
     containers: [manager], init: [availability-prober]}
  - {name: cluster-api, replicas: 1, bytes: 2702, volumes: 2, mounts: 2, env: 1,
     containers: [manager]}
  - {name: control-plane-operator, replicas: 1, bytes: 4903, volumes: 4, mounts: 6, env: 16,
     containers: [control-plane-operator],
     config_maps: [openshift-config-managed-trusted-ca-bundle]}
  # Other operators make these, so there are no fixtures. The names are from test/e2e/util/util.go and docs/;
  # the replicas and sizes are assumed.
  - {name: ovnkube-control-plane, replicas: 2, bytes: 4000, volumes: 4, mounts: 4, env: 4, containers: [main]}
  - {name: network-node-identity, replicas: 3, bytes: 4000, volumes: 4, mounts: 4, env: 4, containers: [main]}
  - {name: multus-admission-controller, replicas: 2, bytes: 4000, volumes: 4, mounts: 4, env: 4, containers: [main]}
  - {name: cloud-network-config-controller, replicas: 1, bytes: 4000, volumes: 4, mounts: 4, env: 4, containers: [main]}
  - {name: csi-snapshot-controller, replicas: 1, bytes: 4000, volumes: 4, mounts: 4, env: 4, containers: [main]}
  - {name: azure-disk-csi-driver-operator, replicas: 1, bytes: 4000, volumes: 4, mounts: 4, env: 4, containers: [main]}
  - {name: azure-disk-csi-driver-controller, replicas: 2, bytes: 6000, volumes: 3, mounts: 18, env: 7,
     containers: [csi-driver, csi-provisioner, csi-attacher, csi-resizer, csi-snapshotter, csi-liveness-probe]}
  - {name: azure-file-csi-driver-operator, replicas: 1, bytes: 4000, volumes: 4, mounts: 4, env: 4, containers: [main]}
  - {name: azure-file-csi-driver-controller, replicas: 2, bytes: 6000, volumes: 3, mounts: 18, env: 7,
     containers: [csi-driver, csi-provisioner, csi-attacher, csi-resizer, csi-snapshotter, csi-liveness-probe]}
# Those in the fixtures that no pod above mounts.
secrets: [admin-kubeconfig, azure-disk-csi-config, azure-file-csi-config, bootstrap-kubeconfig, ignition-server-ca-cert, metrics-proxy-ca-cert, pprof-cert]
# The bytes of each one's data. Any other that a pod mounts is taken for a certificate.
config_maps:
  auth-config: 122
  azure-cloud-config: 946
  cluster-policy-controller-config: 4640
  cluster-storage-operator-config: 680
  control-plane-pki-operator-config: 680
  csi-snapshot-controller-operator-config: 680
  image-registry-controller-config: 674
  kas-audit-config: 847
  kas-config: 11267
  kas-egress-selector-config: 607
  kcm-config: 321
  kube-scheduler: 594
  machine-approver-config: 55
  metrics-proxy-config: 173
  oauth-metadata: 455
  oauth-openshift: 2040
  oauth-openshift-audit: 216
  olm-collect-profiles: 42
  openshift-apiserver: 5769
  openshift-apiserver-audit: 847
  openshift-controller-manager-config: 4736
  openshift-oauth-apiserver-audit: 847
  openshift-route-controller-manager-config: 1673
  recycler-config: 860
  router: 908
