"""Perception: detectors, tracking and step recognition, which turn video frames into frame records."""
