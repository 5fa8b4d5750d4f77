{{- if .Values.manager.enabled }}
{{- $self := list . "manager" }}
{{- $webhook := .Values.manager.webhook }}
{{- $flags := list "--deployment=cotenant-manager" "--webhook-service=cotenant-webhook" }}
{{- /* Also without agents, so that none is unguarded while an upgrade adds or removes them. */}}
{{- $flags = append $flags "--agent-service-account=cotenant-agent" }}
{{- if $webhook.failClosed }}{{ $flags = append $flags "--webhook-fail-closed" }}{{ end }}
{{- if $webhook.certSecret }}{{ $flags = append $flags "--webhook-cert-dir=/etc/cotenant/tls" }}{{ end }}
{{ include "cotenant.account" (append $self (empty $webhook.certSecret | ternary "ownCertificate" "")) }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "cotenant.metadata" $self }}
spec:
  replicas: {{ .Values.manager.replicas }}
  selector:
    matchLabels: {{- include "cotenant.selector" $self | nindent 6 }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    {{- include "cotenant.pod" $self | nindent 4 }}
      {{- include "cotenant.spread" $self | nindent 6 }}
      containers:
        - {{ include "cotenant.daemon" (list . "manager" 9810 $flags) | indent 10 | trim }}
            - {name: webhooks, containerPort: 9443}
          {{- include "cotenant.unprivileged" . | nindent 10 }}
          lifecycle:
            preStop:
              sleep: {seconds: 5}  # serve until the API server has seen this replica leave the Service
      {{- with $webhook.certSecret }}
          volumeMounts:
            - {name: tls, mountPath: /etc/cotenant/tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: {{ quote . }}}
      {{- end }}
---
apiVersion: v1
kind: Service
{{ include "cotenant.metadata" (list . "webhook") }}
spec:
  selector: {{- include "cotenant.selector" $self | nindent 4 }}
  ports:
    - {name: webhooks, port: 443, targetPort: webhooks}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "cotenant.metadata" $self }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "cotenant.selector" $self | nindent 6 }}
{{- end }}
