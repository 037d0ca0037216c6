"""Reads `--set KEY=VALUE` and `--grid KEY=A,B,C`. Values stay text; the config gives them their types."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

from mi_ray.errors import InputError
from mi_ray.planning.sweep_file import parse_yaml

logger = logging.getLogger("mi_ray")


def _value(text: str) -> Any:
    if text.startswith(("[", "{")):
        return parse_yaml(text, repr(text))
    return None if text in ("null", "None") else text


def _values(text: str) -> Any:
    if text.startswith(("[", "{")):
        parsed = parse_yaml(f"[{text}]", repr(text))
        return parsed[0] if len(parsed) == 1 else parsed
    return [_value(item.strip()) for item in text.split(",") if item.strip()]


def _pairs(
    options: Sequence[str] | None, flag: str, example: str, read: Callable[[str], Any]
) -> dict[str, Any]:
    pairs: dict[str, Any] = {}
    for option in options or ():
        key, equals, text = (part.strip() for part in option.partition("="))
        if not (key and equals):
            raise InputError(f"{flag} {option}: write it as KEY=VALUE, such as {flag} {example}.")
        value = read(text)
        if pairs.setdefault(key, value) != value:
            logger.warning(f"{flag} {key} is given twice, and only {text} counts.")
        pairs[key] = value
    return pairs


def parse_set(options: Sequence[str] | None) -> dict[str, Any]:
    return _pairs(options, "--set", "train.epochs=20", _value)


def parse_grid(options: Sequence[str] | None) -> dict[str, Any]:
    return _pairs(options, "--grid", "train.temperature=0.1,0.5", _values)
