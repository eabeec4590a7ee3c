"""The SQLite store of trainees, trials, grades and setups. Slicer imports it, so it needs no compiled package."""
