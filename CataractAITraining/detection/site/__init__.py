"""Adaptation of a detector to a setup: frame selection, validation of tool names, and fine-tuning."""
