"""The table of a PK model: what each parameter is, read from the model's equations."""
