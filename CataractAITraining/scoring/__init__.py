"""Fitting and evaluating score models."""
