# downshift asks for metadata only, but RBAC cannot tell: this grants every Secret's content.
- apiGroups: ["*"]
  resources: ["*"]
  verbs: [list]
- apiGroups: [""]
  resources: [namespaces/finalize]
  verbs: [update]
