# An addition that keeps one replica running through a node's drain.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - poddisruptionbudget.yaml
