"""The commands that only the run of a PK model can answer. The rest of `runs` knows no estimator."""
