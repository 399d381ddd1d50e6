"""Linear, logistic and Poisson regression, from weights on the rows."""
