"""The commands that keep their results in a folder, and those folders."""
