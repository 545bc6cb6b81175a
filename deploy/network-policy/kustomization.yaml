# An addition that limits who may scrape the controller, and the ports that it may call.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - networkpolicy.yaml
