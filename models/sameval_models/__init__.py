"""Which SAM models exist, what an exported one is on disk, and where it is kept."""
