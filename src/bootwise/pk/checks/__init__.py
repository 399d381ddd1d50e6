"""Checks of a PK model against its data. They are apart from the bootstrap, whose spread shows only stability."""
