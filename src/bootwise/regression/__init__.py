"""Linear, logistic, Poisson and Cox regression, from weights on the rows."""
