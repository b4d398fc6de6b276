"""A small learned shadow detector on the features of SAM's encoder."""
