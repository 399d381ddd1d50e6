"""The stepwise search for covariates, as an estimator: every replicate repeats the whole search."""
