"""DeschedulerConfiguration and its plugins' arguments. `reader` is the way in."""
