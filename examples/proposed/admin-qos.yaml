# The data pool lends through Katalyst's format instead, and keeps 4 cores and 8 GiB free for its services.
apiVersion: config.katalyst.kubewharf.io/v1alpha1
kind: KatalystCustomConfig
metadata:
  name: admin-qos
  namespace: koordinator-system
spec:
  targetType: {group: config.katalyst.kubewharf.io, version: v1alpha1, resource: adminqosconfigurations}
  nodeLabelSelectorAllowedKeyList:
    - {priority: 0, keyList: [pool]}
---
apiVersion: config.katalyst.kubewharf.io/v1alpha1
kind: AdminQoSConfiguration
metadata:
  name: data-pool
  namespace: koordinator-system
spec:
  nodeLabelSelector: pool=data
  config:
    reclaimedResourceConfig:
      enableReclaim: true
      reservedResourceForAllocate: {cpu: "4", memory: 8Gi}
      minReclaimedResourceForReport: {cpu: "0", memory: "0"}
