"""Koordinator's formats."""
