"""`node.toml` as a file: reading it, editing it, and following its changes."""
