"""Reading the files that weights come in."""
