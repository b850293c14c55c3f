"""The `sampan` command: parse, call, print."""
