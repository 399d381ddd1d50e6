"""Permutation tests: which labels may change places, the data under each arrangement, and the p-values."""
