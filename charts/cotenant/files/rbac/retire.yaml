cluster:
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [cotenant.dev], resources: [nodepolicies], verbs: [list]}
namespace:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [cotenant-manager], verbs: [get, patch]}
  - {apiGroups: [apps], resources: [deployments], resourceNames: [cotenant-manager], verbs: [get]}
