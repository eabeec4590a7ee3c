"""MRML nodes and slice views, with no dependency on Qt."""
