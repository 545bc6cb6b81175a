# The ledger is kept here. Deleting this namespace forgets every open leak.
apiVersion: v1
kind: Namespace
metadata:
  name: downshift
  labels:
    pod-security.kubernetes.io/enforce: restricted
