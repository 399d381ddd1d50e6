"""Where compiled code is kept."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    root = os.environ.get("BOOTWISE_CACHE") or platformdirs.user_cache_path("bootwise", appauthor=False)
    return Path(root).expanduser()
