"""The pixel-based forecaster of Faure et al.: data, network, training, adaptation, evaluation and study."""
