"""Procedural rendering of a scene as a microscope image."""
