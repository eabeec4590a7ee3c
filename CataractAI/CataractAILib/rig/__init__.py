"""Rig configuration, diagnostics, and calibration and measurement from recorded poses."""
