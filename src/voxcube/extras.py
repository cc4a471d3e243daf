"""Libraries that only an extra installs."""

import importlib
from typing import Any

from voxcube.errors import InputError


def require(module: str, extra: str) -> Any:
    """The module, or a message that says how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(f'{module} is missing: in voxcube\'s folder, run pip install ".[{extra}]"') from None
