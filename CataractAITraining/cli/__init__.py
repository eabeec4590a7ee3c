"""The `cataractai-train` command."""
