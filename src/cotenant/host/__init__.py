"""The node itself: cgroups, /proc, tc and nft."""
