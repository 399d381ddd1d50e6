"""Test-retest and method agreement, for one pair of columns or for many features at once."""
