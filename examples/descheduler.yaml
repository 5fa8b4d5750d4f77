# A node above 75% CPU or 80% memory is hot. Pods move to nodes under 45% and 55%.
apiVersion: descheduler/v1alpha2
kind: DeschedulerConfiguration
deschedulingInterval: 60s
profiles:
  - name: cotenant
    plugins:
      balance:
        enabled: [{name: LowNodeLoad}]
    pluginConfig:
      - name: LowNodeLoad
        args:
          lowThresholds: {cpu: 45, memory: 55}
          highThresholds: {cpu: 75, memory: 80}
          resourceWeights: {cpu: 2, memory: 1}
      - name: MigrationController
        args:
          defaultJobMode: EvictDirectly
