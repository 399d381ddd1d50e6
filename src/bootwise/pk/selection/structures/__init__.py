"""The search for a whole compartmental model from the data alone, by an information criterion."""
