"""The HTML report: one module for each question that it answers."""
