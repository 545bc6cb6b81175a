# An addition for the Prometheus Operator. alerts.yaml has the same rules for a plain Prometheus.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - servicemonitor.yaml
  - prometheusrule.yaml
