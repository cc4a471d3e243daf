"""One line for a file of a drive that cannot be read."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from voxcube.errors import InputError
from voxcube.io import MALFORMED

FAULTS = (OSError, MemoryError, *MALFORMED)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):
            yield
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{path}: no such file, and the drive needs it") from None
    except FAULTS as error:
        cause = error if isinstance(error, ValueError | OSError) else f"{type(error).__name__}: {error}"
        raise InputError(f"{path}: is cut short or damaged ({' '.join(str(cause).split())})") from None
