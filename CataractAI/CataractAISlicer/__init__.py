"""Scene logic and widgets of the Slicer modules."""
