"""Training, calibration and evaluation of the track-based forecaster."""
