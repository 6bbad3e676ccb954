"""The loader that a version carries, for environments that MLflow builds without poissa.

It is copied into each version's `code` folder, beside an archive of the code that forecasts.
"""

import sys
from importlib import import_module
from pathlib import Path


def _load_pyfunc(path: str) -> object:
    try:
        import_module("poissa.registry")
    except ModuleNotFoundError:
        sys.path.append(str(Path(__file__).with_name("poissa.zip")))
    return import_module("poissa.registry.pyfunc")._load_pyfunc(path)
