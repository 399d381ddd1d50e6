"""Noncompartmental analysis, bioequivalence, and the first look at a study."""
