"""NodePolicy: one node's resolved policy, free of either dialect, and what its agent made of it.

These shapes are stored in the API and in agents' checkpoints. A field may be added, with a default; none may be
renamed, removed or given another meaning. Defaults are written out, so that changing one changes no stored object.
"""
