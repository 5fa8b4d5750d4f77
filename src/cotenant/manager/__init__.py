"""The manager: admission, delivery of policy to nodes, and lending."""
