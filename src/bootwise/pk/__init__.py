"""Population PK: models, their data, and nonlinear mixed-effects estimation."""
