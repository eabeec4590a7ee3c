"""Removes identifiers from video that leaves the computer."""
