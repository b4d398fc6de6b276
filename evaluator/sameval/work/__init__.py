"""Doing the slow work on many images: here, in other processes or on a cluster."""
