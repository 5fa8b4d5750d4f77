cluster:
  - apiGroups: [""]
    resources: [nodes, pods, namespaces, persistentvolumes, persistentvolumeclaims, replicationcontrollers]
    verbs: [list, watch]
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [apps], resources: [deployments, replicasets, statefulsets], verbs: [list, watch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  - {apiGroups: [slo.koordinator.sh], resources: [nodemetrics], verbs: [list, watch]}
  - {apiGroups: [metrics.k8s.io], resources: [nodes, pods], verbs: [list]}
  - {apiGroups: [cotenant.dev], resources: [nodepolicies], verbs: [list, watch]}
  - {apiGroups: [scheduling.koordinator.sh], resources: [podmigrationjobs], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [scheduling.koordinator.sh], resources: [podmigrationjobs/status], verbs: [patch]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [cotenant]
    verbs: [list, watch]
namespace:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [cotenant-descheduler]
    verbs: [get, update, patch]
