"""Readers and writers of video files, sequence files and tables."""
