# This one is refused: its guarantees fit the data pool's 25 Gbit/s, but not the web pool's 10.
apiVersion: v1
kind: ConfigMap
metadata:
  name: slo-controller-config
  namespace: koordinator-system
data:
  resource-threshold-config: |
    {"clusterStrategy": {"enable": true, "cpuSupressThresholdPercent": 80}}
  resource-qos-config: |
    {
      "clusterStrategy": {
        "lsClass": {"networkQOS": {"enable": true, "egressRequest": "9G"}},
        "beClass": {"networkQOS": {"enable": true, "egressRequest": "3G"}}
      }
    }
  system-config: |
    {
      "clusterStrategy": {"totalNetworkBandwidth": "25G"},
      "nodeStrategies": [
        {"name": "web", "nodeSelector": {"matchLabels": {"pool": "web"}}, "totalNetworkBandwidth": "10G"}
      ]
    }
