"""The folders that results are kept in: our own, and those of other programs."""
