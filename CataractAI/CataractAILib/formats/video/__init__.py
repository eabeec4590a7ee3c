"""Video readers and the video writer. `reader.VideoReader` is the entry point for reading."""
