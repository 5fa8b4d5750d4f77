"""Katalyst's formats: KatalystCustomConfig and AdminQoSConfiguration."""
