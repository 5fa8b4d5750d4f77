{{- /* RBAC cannot say "only your own node". Evictions are left to the manager's webhook, which can look up the pod. */}}
{{- if .Values.agent.enabled }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "cotenant.clusterMetadata" (list . "agent") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [cotenant.dev, slo.koordinator.sh]
        apiVersions: ["*"]
        resources: [nodepolicies, nodepolicies/status, nodemetrics, nodemetrics/status]
        operations: [CREATE, UPDATE, DELETE]
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [events]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: by-the-agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:cotenant-agent'
  variables:
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
    - name: owners
      expression: >-
        request.resource.resource != 'events' ? [request.name] :
        [dyn(object), dyn(oldObject)].filter(each, each != null).map(each, string(each.?source.?host.orValue('')))
  validations:
    - expression: variables.node != ''
      message: the agent's token names no node; it needs the token that the kubelet mounts in its pod
      reason: Forbidden
    - expression: variables.owners.all(owner, owner == variables.node)
      messageExpression: "'the agent of node ' + variables.node + ' may write only the objects of that node'"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "cotenant.clusterMetadata" (list . "agent") }}
spec:
  policyName: cotenant-agent
  validationActions: [Deny]
{{- end }}
