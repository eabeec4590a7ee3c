"""Metrics of a trial, computed from its frame records and tracked tool tips."""
