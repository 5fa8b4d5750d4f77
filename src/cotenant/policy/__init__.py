"""Checks a cluster's policy and resolves each node's, across both dialects."""
