"""The engine's server, which handles the requests of `CataractAILib.ipc.protocol` in a process beside Slicer."""
