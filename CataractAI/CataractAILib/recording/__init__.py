"""Recording of a live trial, in a separate process that the analysis cannot block."""
