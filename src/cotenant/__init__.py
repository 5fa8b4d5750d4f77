"""Cotenant runs batch work in the capacity that Kubernetes services leave idle."""
