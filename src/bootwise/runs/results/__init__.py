"""A finished run and the findings about it, as they are shown, saved and opened."""
