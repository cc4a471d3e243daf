"""Importing and calling a user's shape generator."""

import functools
import importlib
import importlib.util
import re
import sys
import traceback
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import joblib
import numpy as np

from voxcube.errors import InputError

GeneratorFunction = Callable[[np.random.Generator], object]
REFERENCE = re.compile(r"(?P<module>.+\.py|[^\W\d][\w.]*):(?P<function>[^\W\d]\w*)")


@contextmanager
def _wrap_user_errors(context: str) -> Iterator[None]:
    """Report an exception in one line, with its innermost location outside installed packages."""
    try:
        yield
    except (Exception, SystemExit) as error:
        if isinstance(error, SystemExit) and error.code == 143:  # the command line's handler of SIGTERM
            raise
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != __file__]
        frames = [frame for frame in frames if not re.search(r"site-packages|importlib", frame.filename)]
        location = f" at {frames[-1].filename}, line {frames[-1].lineno}" if frames else ""
        raise InputError(f"{context} raised {type(error).__name__}{location}: {error}") from error


def _import_file(path: Path) -> ModuleType:
    sys.path.insert(0, str(path.parent))  # like a script, it can import the modules in its directory
    name = f"{path.stem}_{zlib.crc32(bytes(path)):08x}"  # the stem alone could shadow another module
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _import_module(name: str) -> ModuleType:
    sys.path.append(str(Path.cwd()))  # `python -m voxcube` has it on the path, but the `voxcube` script does not
    return importlib.import_module(name)


@functools.cache
def _import_function(module_name: str, function_name: str) -> GeneratorFunction:
    with _wrap_user_errors(f"importing {module_name}"):
        module = _import_file(Path(module_name)) if module_name.endswith(".py") else _import_module(module_name)
    function = getattr(module, function_name, None)
    if not callable(function):
        raise InputError(f"{module_name}: has no function {function_name!r}")
    return function


@dataclass(frozen=True)
class ShapeGenerator:
    """A function that can be sent to other processes. Each of them imports a referenced function once."""

    name: str
    target: tuple[str, str] | GeneratorFunction  # a module or file and the name of its function, or the function

    def generate(self, rng: np.random.Generator, shape_name: str) -> object:
        function = _import_function(*self.target) if isinstance(self.target, tuple) else self.target
        with _wrap_user_errors(f"{shape_name}: the generator"):
            return function(rng)


def resolve_source(source: str | Path | GeneratorFunction) -> Path | ShapeGenerator:
    """An existing path is never interpreted as a generator."""
    if callable(source):
        function = joblib.wrap_non_picklable_objects(source, keep_wrapper=False)
        return ShapeGenerator(getattr(source, "__name__", type(source).__name__), function)
    path, match = Path(source), REFERENCE.fullmatch(str(source))
    if path.suffix == ".py" and not path.is_dir():
        raise InputError(f"{path}: name the generator function too, as in {path}:generate_shape")
    if not match or path.exists():
        return path
    module_name = match["module"]
    if module_name.endswith(".py"):
        if not Path(module_name).is_file():
            raise InputError(f"{module_name}: no such file")
        module_name = str(Path(module_name).absolute())
    return ShapeGenerator(str(source), (module_name, match["function"]))
