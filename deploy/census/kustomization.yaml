# An addition to ../ that lets the controller finalize a namespace that it has verified empty.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - rbac.yaml
