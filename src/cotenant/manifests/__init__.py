"""Kubernetes objects from files, read as kubectl reads them, with their line numbers."""
