"""Six-degree-of-freedom tool poses: marker tracking, transform chains, filtering and tip calibration."""
