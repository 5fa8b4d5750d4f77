"""The node agent: what it costs, how fast it applies policy, and how well it protects a service."""
