# What all levels share. Apply ../, ../repair or ../observe rather than this.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - rbac.yaml
  - deployment.yaml
labels:
  - pairs:
      app.kubernetes.io/name: downshift
    includeSelectors: true
