"""The ways to get masks from a model."""
