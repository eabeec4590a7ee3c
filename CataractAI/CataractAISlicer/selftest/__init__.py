"""The checks that Slicer's Reload and Test button runs, and their report."""
