"""A model's settings to and from plain values, and changes to them."""

import dataclasses
import json
import tomllib
from collections.abc import Iterable
from typing import Any

from pydantic import TypeAdapter, ValidationError

from voxcube.errors import InputError, unknown
from voxcube.models.config import ModelConfig


def to_dict(config: Any) -> dict[str, Any]:
    """As JSON would give it back."""
    return json.loads(json.dumps(dataclasses.asdict(config)))


def from_dict(values: Any, source: str) -> ModelConfig:
    try:
        return TypeAdapter(ModelConfig).validate_python(values)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{source}: {'.'.join(map(str, first['loc'])) or 'settings'}: {first['msg']}") from None


def _merge(values: Any, changes: Any, strict: bool = True, name: str = "") -> Any:
    if isinstance(changes, dict) and isinstance(values, list):
        for key in changes.keys() - map(str, range(len(values))):
            raise unknown("index", key, map(str, range(len(values))))
        return [_merge(value, changes.get(str(index), value), strict) for index, value in enumerate(values)]
    if isinstance(changes, dict) and isinstance(values, dict):
        added = {key: value for key, value in changes.items() if key not in values}
        if added and strict and name != "attributes":  # the one table that users add rows to
            raise unknown("setting", next(iter(added)), values)
        return {key: _merge(value, changes.get(key, value), strict, key) for key, value in values.items()} | added
    return changes


def overridden(config: ModelConfig, changes: Iterable[dict[str, Any]], source: str) -> ModelConfig:
    """With nested `changes`, in which a list's items go by number: {"levels": {"0": {"resolution": 64}}}."""
    together: dict[str, Any] = {}
    for change in changes:  # one may add to a table that another began
        together = _merge(together, change, strict=False)
    return from_dict(_merge(to_dict(config), together), source)


def parse_setting(setting: str) -> dict[str, Any]:
    """`levels.0.vae.widths=[32,16,8]` as a nested change. A value is TOML, or else a bare word."""
    key, equals, text = setting.partition("=")
    if not equals:
        raise InputError(f"--set {setting}: expected KEY=VALUE")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = None if text.strip().lower() == "none" else text.strip()
    for part in reversed(key.strip().split(".")):
        value = {part: value}
    return value
