"""The subcommands of `cataractai`. Heavy imports stay inside the functions, so that `--help` is fast."""
