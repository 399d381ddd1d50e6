"""Statistics: the built-in ones, computed from weights, and any Python function, given copied rows."""
