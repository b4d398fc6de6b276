"""Finding and reading images and their ground truth."""
