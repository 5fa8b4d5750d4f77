# examples/policy with two edits: the web pool lends more CPU, and batch CPU is capped sooner.
apiVersion: v1
kind: ConfigMap
metadata:
  name: slo-controller-config
  namespace: koordinator-system
data:
  colocation-config: |
    {
      "enable": true,
      "cpuReclaimThresholdPercent": 75,
      "nodeConfigs": [
        {"name": "data", "nodeSelector": {"matchLabels": {"pool": "data"}}, "enable": false}
      ]
    }
  resource-threshold-config: |
    {
      "clusterStrategy": {
        "enable": true,
        "cpuSuppressPolicy": "cfsQuota",
        "cpuSuppressThresholdPercent": 75,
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
