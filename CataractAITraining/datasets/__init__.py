"""Reads labeled frames in common annotation formats, and splits datasets."""
