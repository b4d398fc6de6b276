"""Running the exported graphs."""
