"""The graphics over and around the video. Only `renderer` depends on VTK."""
