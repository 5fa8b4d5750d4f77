# RBAC cannot limit a create by name, so each create has a rule of its own.
cluster:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods, namespaces], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  # Not a Role in koordinator-system, which may not exist yet.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [slo-controller-config], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [get, list, watch]}
  - {apiGroups: [cotenant.dev], resources: [nodepolicies], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [slo.koordinator.sh], resources: [nodeslos, nodemetrics], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [config.koordinator.sh], resources: [clustercolocationprofiles], verbs: [list, watch]}
  - {apiGroups: [scheduling.koordinator.sh], resources: [podmigrationjobs], verbs: [list, watch, patch]}
  - apiGroups: [config.katalyst.kubewharf.io]
    resources: [customnodeconfigs]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [config.katalyst.kubewharf.io]
    resources: [katalystcustomconfigs]
    verbs: [list, watch, patch]
  - apiGroups: [config.katalyst.kubewharf.io]
    resources: [adminqosconfigurations]
    verbs: [get, list, watch, patch, delete]  # delete: once its lastDuration is over
  - apiGroups: [config.katalyst.kubewharf.io]
    resources: [customnodeconfigs/status, katalystcustomconfigs/status, adminqosconfigurations/status]
    verbs: [patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    verbs: [create]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    resourceNames: [cotenant]
    verbs: [list, watch, update, delete]
namespace:
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [cotenant-manager], verbs: [get, list, watch, patch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [cotenant-manager], verbs: [get, update, patch]}
  - {apiGroups: [apps], resources: [deployments], resourceNames: [cotenant-manager], verbs: [get]}
ownCertificate:
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [cotenant-webhook], verbs: [list, watch, update, delete]}
