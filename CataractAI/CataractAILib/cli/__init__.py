"""The `cataractai` command-line interface."""
