# Six nodes in two pools. The files here stand in for a dump of a real cluster (docs/input.md).
---
apiVersion: v1
kind: Node
metadata:
  name: web-1
  labels: {kubernetes.io/hostname: web-1, topology.kubernetes.io/zone: zone-a, pool: web}
status:
  capacity: {cpu: "16", memory: 64Gi, pods: "110", kubernetes.io/batch-cpu: "7000", kubernetes.io/batch-memory: 16Gi}
  allocatable: {cpu: 15800m, memory: 63Gi, pods: "110", kubernetes.io/batch-cpu: "7000", kubernetes.io/batch-memory: 16Gi}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata:
  name: web-2
  labels: {kubernetes.io/hostname: web-2, topology.kubernetes.io/zone: zone-b, pool: web}
status:
  capacity: {cpu: "16", memory: 64Gi, pods: "110", kubernetes.io/batch-cpu: "7000", kubernetes.io/batch-memory: 16Gi}
  allocatable: {cpu: 15800m, memory: 63Gi, pods: "110", kubernetes.io/batch-cpu: "7000", kubernetes.io/batch-memory: 16Gi}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata:
  name: web-3
  labels: {kubernetes.io/hostname: web-3, topology.kubernetes.io/zone: zone-a, pool: web}
status:
  capacity: {cpu: "16", memory: 64Gi, pods: "110", kubernetes.io/batch-cpu: "7000", kubernetes.io/batch-memory: 16Gi}
  allocatable: {cpu: 15800m, memory: 63Gi, pods: "110", kubernetes.io/batch-cpu: "7000", kubernetes.io/batch-memory: 16Gi}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata:
  name: web-4
  labels: {kubernetes.io/hostname: web-4, topology.kubernetes.io/zone: zone-b, pool: web}
status:
  capacity: {cpu: "16", memory: 64Gi, pods: "110", kubernetes.io/batch-cpu: "7000", kubernetes.io/batch-memory: 16Gi}
  allocatable: {cpu: 15800m, memory: 63Gi, pods: "110", kubernetes.io/batch-cpu: "7000", kubernetes.io/batch-memory: 16Gi}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata:
  name: data-1
  labels: {kubernetes.io/hostname: data-1, topology.kubernetes.io/zone: zone-a, pool: data}
status:
  capacity: {cpu: "16", memory: 64Gi, pods: "110"}
  allocatable: {cpu: 15800m, memory: 63Gi, pods: "110"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata:
  name: data-2
  labels: {kubernetes.io/hostname: data-2, topology.kubernetes.io/zone: zone-b, pool: data}
status:
  capacity: {cpu: "16", memory: 64Gi, pods: "110"}
  allocatable: {cpu: 15800m, memory: 63Gi, pods: "110"}
  conditions: [{type: Ready, status: "True"}]
