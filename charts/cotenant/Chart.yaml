apiVersion: v2
name: cotenant
description: Run batch work in the capacity that Kubernetes services leave idle, without hurting them
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [colocation, qos, descheduler, koordinator, katalyst]
