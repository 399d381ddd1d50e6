"""Stepwise searches for a model, as estimators: every replicate repeats the whole search."""
