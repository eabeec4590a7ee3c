"""The training loop, with its tasks, losses, checkpoints and calibration."""
