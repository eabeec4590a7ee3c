"""PLUS and Slicer sequence files. `sequence_file` is the entry point."""
