"""The heatmap detector, which is the pretrained perception model: its training data, training and export."""
