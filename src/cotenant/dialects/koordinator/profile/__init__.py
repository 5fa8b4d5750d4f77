"""ClusterColocationProfile: turns unchanged workloads into batch work."""
