"""Timings of the product and of its baselines. Sections yield rows, and the caller prints them."""
