"""The detector of Hisey et al.: YOLOv8, trained through ultralytics (AGPL-3.0), which only this package imports."""
