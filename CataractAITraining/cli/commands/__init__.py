"""One module or package for each command or group.

A command parses its options, imports the heavy code inside its body so that `--help` is quick, calls a library
function that takes a `ProgressCallback` and returns a typed result, and then prints that result.
"""
