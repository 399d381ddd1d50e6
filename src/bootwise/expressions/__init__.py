"""The expression language: parsed into trees, then evaluated on columns or compiled. Text never runs as Python."""
