# The ledger is kept here, and the controller keeps a copy in kube-system for when this is deleted.
# Never take it out of the manifests: a pruner would delete it before any copy had been made.
apiVersion: v1
kind: Namespace
metadata:
  name: downshift
  labels:
    pod-security.kubernetes.io/enforce: restricted
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
