"""Finds what would not work on a cluster or a node. The `reading` modules gather facts; the others judge them."""
