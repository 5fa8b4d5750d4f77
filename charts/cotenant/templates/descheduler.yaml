{{- if .Values.descheduler.enabled }}
{{- $self := list . "descheduler" }}
{{- $existing := .Values.descheduler.existingConfigMap }}
{{- $flags := list "--config=/etc/cotenant/config.yaml" "--wait-for-config" }}
{{ include "cotenant.account" $self }}
{{- if not $existing.name }}
{{- $head := dict "apiVersion" "descheduler/v1alpha2" "kind" "DeschedulerConfiguration" }}
---
apiVersion: v1
kind: ConfigMap
{{ include "cotenant.metadata" $self }}
data:
  config.yaml: | {{- merge $head .Values.descheduler.config | toYaml | nindent 4 }}
{{- end }}
---
# Made here, so that an uninstall takes it away.
apiVersion: coordination.k8s.io/v1
kind: Lease
{{ include "cotenant.metadata" $self }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "cotenant.metadata" $self }}
spec:
  replicas: {{ .Values.descheduler.replicas }}
  selector:
    matchLabels: {{- include "cotenant.selector" $self | nindent 6 }}
  template:
    {{- include "cotenant.pod" $self | nindent 4 }}
      {{- include "cotenant.spread" $self | nindent 6 }}
      containers:
        - {{ include "cotenant.daemon" (list . "descheduler" 9812 $flags) | indent 10 | trim }}
          {{- include "cotenant.unprivileged" . | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/cotenant, readOnly: true}
      volumes:
        - name: config
          configMap:
            name: {{ default "cotenant-descheduler" $existing.name | quote }}
            items:
              - {key: {{ empty $existing.name | ternary "config.yaml" $existing.key | quote }}, path: config.yaml}
{{- end }}
