"""The commands on a run, one to a folder. `tool.py` says what a tool declares, and `registry.py` lists them."""
