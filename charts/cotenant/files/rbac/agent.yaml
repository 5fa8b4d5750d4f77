# templates/agent-confinement.yaml and the manager's eviction webhook keep these writes to the agent's own node.
cluster:
  - {apiGroups: [""], resources: [nodes, pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [cotenant.dev], resources: [nodepolicies], verbs: [get, list, watch]}
  - {apiGroups: [cotenant.dev], resources: [nodepolicies/status], verbs: [patch]}
  - {apiGroups: [slo.koordinator.sh], resources: [nodemetrics/status], verbs: [patch]}
