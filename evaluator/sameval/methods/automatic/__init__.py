"""Automatic mask generation, from a grid of points."""
