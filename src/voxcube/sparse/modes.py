"""Decorators that isolate kernels and cached topology from `torch.compile` and `torch.inference_mode`."""

import functools
import sys
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import torch

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def disable_tracing(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Run `function` eagerly under `torch.compile`, which cannot trace Numba kernels or data-dependent shapes."""
    disabled_function = None

    def call_eagerly(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        nonlocal disabled_function
        # `torch.compiler.disable` imports Dynamo, which takes a second. Nothing is traced before that import.
        if "torch._dynamo" not in sys.modules:
            return function(*arguments, **keywords)
        if disabled_function is None:
            disabled_function = torch.compiler.disable(function)
        return disabled_function(*arguments, **keywords)

    # Dynamo limits recompilations per code object, so each wrapper needs a distinct one.
    call_eagerly.__code__ = call_eagerly.__code__.replace(co_name=function.__name__)
    return functools.update_wrapper(call_eagerly, function)


def cache_topology(method: Callable[[Any], Result]) -> functools.cached_property[Result]:
    """A cached property that never stores inference tensors, since autograd cannot save those for a backward pass."""

    @functools.wraps(method)
    def compute_value(instance: Any) -> Result:
        with torch.inference_mode(False):
            return method(instance)

    return functools.cached_property(disable_tracing(compute_value))
