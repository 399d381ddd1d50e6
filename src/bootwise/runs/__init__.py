"""A run from end to end: its plan, its result, and the folder that keeps it."""
