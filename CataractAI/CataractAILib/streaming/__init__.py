"""Live sources of frames and poses: cameras, OpenIGTLink servers and Slicer's ring buffer."""
