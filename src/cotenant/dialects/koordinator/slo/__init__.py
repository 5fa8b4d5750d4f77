"""The slo-controller-config ConfigMap: its settings, its rules, and what it gives each node."""
