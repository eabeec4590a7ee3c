"""Communication between Slicer and the engine's processes. This package needs only the standard library and NumPy."""
