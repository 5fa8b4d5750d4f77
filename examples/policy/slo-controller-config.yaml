# The web pool lends idle capacity to batch work, and every node guarantees its services their bandwidth.
apiVersion: v1
kind: ConfigMap
metadata:
  name: slo-controller-config
  namespace: koordinator-system
data:
  colocation-config: |
    {
      "enable": true,
      "cpuReclaimThresholdPercent": 70,
      "nodeConfigs": [
        {"name": "data", "nodeSelector": {"matchLabels": {"pool": "data"}}, "enable": false}
      ]
    }
  resource-threshold-config: |
    {
      "clusterStrategy": {
        "enable": true,
        "cpuSuppressPolicy": "cfsQuota",
        "cpuSuppressThresholdPercent": 80,
        "memoryEvictThresholdPercent": 90
      }
    }
  resource-qos-config: |
    {
      "clusterStrategy": {
        "lsClass": {"networkQOS": {"enable": true, "ingressRequest": "6G", "egressRequest": "6G"}},
        "beClass": {"networkQOS": {"enable": true, "ingressRequest": "1G", "egressRequest": "1G", "egressLimit": 40}}
      }
    }
  system-config: |
    {
      "clusterStrategy": {"totalNetworkBandwidth": "10G"},
      "nodeStrategies": [
        {"name": "data", "nodeSelector": {"matchLabels": {"pool": "data"}}, "totalNetworkBandwidth": "25G"}
      ]
    }
