# docs/install.md explains these. The ledger is kept in the release's namespace.

image:
  # No image is published: build one and push it to a registry of yours.
  repository: localhost/downshift
  # Default: the chart's appVersion.
  tag: ""
  # sha256:..., in place of the tag.
  digest: ""
  pullPolicy: ""
  # Names of Secrets.
  pullSecrets: []

# none, repair or finish. Each level gets only the rights that it uses.
remedies: finish
# Lets it finalize a stuck namespace that is empty. It may then list every kind, Secrets included.
census: false
# Such as 30m: release a machine that nobody can delete, into the ledger. Default: never.
orphanAfter: ""
# Also delete the volumes that a guest's own clean-up left.
deleteGuestData: false
# More flags of `downshift controller`, such as --selector=team=ci.
extraArgs: []

credentials:
  # A Secret of variables, such as AZURE_CLIENT_SECRET. Default: downshift-cloud, if it exists.
  secretName: ""
  # Workload identity, once clientId and tenantId are set. It needs no webhook.
  azure:
    clientId: ""
    tenantId: ""
    subscriptionId: ""
    audience: api://AzureADTokenExchange
  # A role for the ServiceAccount (IRSA), once roleArn is set. It needs no webhook.
  aws:
    roleArn: ""
    audience: sts.amazonaws.com
  # Picks an identity for each subscription or account. Set one of the first three.
  map:
    # The file's text, unchanged: --set-file credentials.map.content=map.yaml
    content: ""
    configMapName: ""
    secretName: ""
    # The file's key in that ConfigMap or Secret.
    key: map.yaml
  # Secrets of the release's namespace, each mounted at /etc/downshift/credentials/NAME/.
  mountedSecrets: []
  # Secrets that it may get from the API server, as NAMESPACE: [NAME, ...].
  readableSecrets: {}

# For the clouds. The API server is always reached directly.
proxy:
  url: ""
  noProxy: []

# Authorities that the clouds' clients trust besides the image's. Set one of the first two.
caBundle:
  pem: ""
  configMapName: ""
  key: ca-bundle.crt

podDisruptionBudget:
  enabled: true

networkPolicy:
  enabled: false
  # Who may scrape it.
  from:
    - namespaceSelector:
        matchExpressions:
          - key: kubernetes.io/metadata.name
            operator: In
            values: [monitoring, openshift-monitoring, openshift-user-workload-monitoring]
  # More egress rules, besides DNS, the ports 443 and 6443, and the proxy's port.
  extraEgress: []

# These two need the Prometheus Operator. The labels are for your Prometheus's selectors.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

# One leads, and the others stand by.
replicas: 2
resources:
  requests:
    cpu: 20m
    memory: 100Mi
  limits:
    memory: 512Mi
extraEnv: []
serviceAccount:
  annotations: {}
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
