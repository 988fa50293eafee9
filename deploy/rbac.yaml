# All that an agent may do in a cluster. Apply this first.
#
# hanse's own servers live in `hanse`, and jobs in `hanse-jobs`. Keep them apart: whoever can create a pod in a
# namespace can read its Secrets and volumes.
apiVersion: v1
kind: Namespace
metadata: {name: hanse}
---
apiVersion: v1
kind: Namespace
metadata: {name: hanse-jobs}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: hanse-agent, namespace: hanse}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: hanse-agent, namespace: hanse-jobs}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, get, list, watch, delete]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  # One for each pod. `patch` makes the pod its owner.
  - {apiGroups: [""], resources: [secrets], verbs: [create, patch, delete]}
  - {apiGroups: [""], resources: [services], verbs: [create, list, delete]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [create, list, delete]}
  - {apiGroups: [""], resources: [events, resourcequotas], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: hanse-agent, namespace: hanse-jobs}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hanse-agent}
subjects: [{kind: ServiceAccount, name: hanse-agent, namespace: hanse}]
---
# The last two are optional. Without them, the capacity comes from the namespace's ResourceQuota or from --node.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: hanse-reads-nodes}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: hanse-reads-nodes}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hanse-reads-nodes}
subjects: [{kind: ServiceAccount, name: hanse-agent, namespace: hanse}]
