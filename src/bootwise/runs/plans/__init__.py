"""Before any replicate: the settings, the plan, the original fit, and where the work runs."""
