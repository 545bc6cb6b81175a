apiVersion: v2
name: downshift
description: A controller that reports on HyperShift hosted clusters' deletions and finishes stuck ones
type: application
# Both are the crate's version; .ci/manifests checks that.
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
keywords: [hypershift, openshift, cluster-api, finalizers]
