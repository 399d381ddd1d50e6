"""Compile every routine into the cache. From a cold one, each worker of the tests would compile the same code."""

import gc
import pkgutil
from importlib import import_module

from bootwise.compiled.kernels import Routine
from bootwise.nlme import engine

gc.set_threshold(100_000, 50, 50)
for found in pkgutil.walk_packages(engine.__path__, f"{engine.__name__}."):
    import_module(found.name)
addresses = [each.address for each in gc.get_objects() if type(each) is Routine]
print(f"Compiled the engine's {len(addresses)} routines.")
