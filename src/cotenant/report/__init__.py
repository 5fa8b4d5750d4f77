"""Decisions as text, JSON, SARIF and HTML."""
