"""Rubric score estimates, feedback and learning curves, computed from metrics."""
