"""Least-squares curves, and bands from their replicates."""
