"""`simulate` and `forest`: a PK run's uncertainty, carried into doses and covariates."""
