"""The standard plots of a fitted model."""
