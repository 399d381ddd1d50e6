"""One analysis, repeated in each group of `--by`. Nothing here knows which estimator it has."""
