"""The node agent: it applies its NodePolicy to the host and reports what it enforces."""
