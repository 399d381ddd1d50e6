"""The search for the covariates of a given model, by likelihood-ratio tests."""
