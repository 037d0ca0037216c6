"""What a method takes and asks for. A user's is read from its code; a built-in one needs no torch."""

import inspect
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from mi_ray.config.base import absolute_path, as_items
from mi_ray.errors import InputError, unknown
from mi_ray.methods.configs import METHODS, MethodArguments
from mi_ray.plugins import Plugin, resolve

# Besides its first two, a method is handed these if it names them without a default.
OFFERED = {"class": ("n_classes",), "loop": ("device",)}
_BY_NAME = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)


def _from_text(value: Any) -> Any:
    """--set gives text, and YAML reads 1e-3 as text."""
    if isinstance(value, Mapping):
        return {str(key): _from_text(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_from_text(item) for item in value]
    if hasattr(value, "dtype"):
        return value.tolist()
    if not isinstance(value, str):
        return value
    for number in (int, float):
        with suppress(ValueError):
            return number(value)
    return {"true": True, "false": False}.get(value.lower(), str(value))


def _typed(value: Any, wanted: Parameter) -> Any:
    """As its annotation says, or else like its default."""
    kind = wanted.annotation
    if kind is Parameter.empty or isinstance(kind, str):
        if value is None:
            return None
        # Whoever writes `weight=1` will also try 0.5.
        like = {bool: bool, int: int | float, float: float, str: str, tuple: tuple, list: list}
        kind = Path if isinstance(wanted.default, Path) else like.get(type(wanted.default), Any)
    parts = [kind, get_origin(kind), *get_args(kind), *map(get_origin, get_args(kind))]
    if Path in parts and value is not None:
        return absolute_path(value)
    if (tuple in parts or list in parts) and value is not None:
        value = as_items(value)
    value = str(value) if isinstance(value, str) and kind in (str, str | None) else _from_text(value)
    if isinstance(value, bool) and bool not in parts and {int, float} & {p for p in parts if type(p) is type}:
        raise ValueError("should not be true or false (YAML reads yes, no, on and off as those)")
    with suppress(PydanticUserError):  # a class of the user's own
        value = _adapter(kind).validate_python(value)
    return value


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def _is_plain(value: Any) -> bool:
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        return False
    return True


@dataclass(frozen=True)
class MethodSignature:
    name: str
    arguments: dict[str, Parameter]
    offered: tuple[str, ...] = ()
    defaults: Mapping[str, Any] = field(default_factory=dict)
    is_loop: bool = False
    needs_labels: bool = False
    fewest_views: int = 1
    takes_any: bool = False

    def checked(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Every argument, typed. A default that a table cannot hold, such as a class, is left to the code."""
        values = {key: each.default for key, each in self.arguments.items() if _is_plain(each.default)}
        for key, each in self.arguments.items():
            if isinstance(each.default, Path) and each.default.is_file():  # so that its contents count too
                values[key] = absolute_path(each.default)
        for key, value in given.items():
            if key not in self.arguments and value is None:
                continue
            if key not in self.arguments and not self.takes_any:
                keys = [f"method.{name}" for name in ("name", *self.arguments)]
                raise unknown(f"argument of {self.name}:", f"method.{key}", keys)
            try:
                typed = _typed(value, self.arguments.get(key) or Parameter("any", Parameter.KEYWORD_ONLY))
                if not (isinstance(typed, Path) or _is_plain(typed)):
                    raise ValueError("should be a finite number, text, true or false, or a list of those")
                values[key] = typed
            except ValueError as error:
                if value is not None:  # else `null` unsets it
                    cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
                    raise InputError(f"method.{key}={value!r}: {cause}.") from None
        for key, each in self.arguments.items():
            if each.default is Parameter.empty and key not in values:
                raise InputError(f"{self.name} needs method.{key}. Set it, or give the argument a default.")
        unset = {key for key, each in self.arguments.items() if each.default is None and values[key] is None}
        return {key: value for key, value in values.items() if key not in unset}


def _fields(arguments: type[MethodArguments]) -> Iterator[Parameter]:
    for name, each in arguments.model_fields.items():
        kind = Annotated[each.annotation, *each.metadata] if each.metadata else each.annotation
        default = Parameter.empty if each.is_required() else each.default
        yield Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=kind)


def _parameters(function: Callable[..., Any]) -> list[Parameter]:
    with suppress(NameError):  # an annotation that only a type checker can see
        return list(inspect.signature(function, eval_str=True).parameters.values())
    return list(inspect.signature(function).parameters.values())


def _constructor(kind: type, base: type) -> list[Parameter]:
    """Through `**arguments`, a class also takes what its parents take."""
    found: list[Parameter] = []
    for owner in kind.__mro__[: kind.__mro__.index(base)]:
        if "__init__" in vars(owner):
            own = _parameters(vars(owner)["__init__"])[1:]
            if own and own[0].kind is Parameter.VAR_POSITIONAL:
                own = [Parameter(name, Parameter.POSITIONAL_ONLY) for name in ("backbone", "width")] + own[1:]
            # A parent's argument without a default is the child's to pass, unless we offer it.
            inherited = [p for p in own[2:] if p.default is not p.empty or p.name in OFFERED["class"]]
            found += inherited if found else own
            if not any(each.kind is Parameter.VAR_KEYWORD for each in own):
                return [each for each in found if each.kind is not Parameter.VAR_KEYWORD]
    described = getattr(kind, "Arguments", None)
    if described and found:
        return [each for each in found if each.kind is not Parameter.VAR_KEYWORD] + list(_fields(described))
    return found


def read_signature(name: str, code: Any) -> MethodSignature:
    base = resolve("mi_ray.methods.method:Method")  # by name, so that this module needs no torch
    is_loop = not isinstance(code, type)
    if not (callable(code) and not hasattr(code, "forward") if is_loop else issubclass(code, base)):
        raise InputError(
            f"method.name={name} should be a subclass of mi_ray.Method, or a function train(data, seed) "
            "that returns a network. A loss of two tensors goes in train.loss."
        )
    parameters = _parameters(code) if is_loop else _constructor(code, base)
    if len(parameters) < 2 or parameters[1].kind > Parameter.POSITIONAL_OR_KEYWORD:
        form = "def train(data, seed, …)" if is_loop else "def __init__(self, backbone, width, …)"
        raise InputError(f"method.name={name} must take two arguments first: {form}.")
    named = {each.name: each for each in reversed(parameters[2:]) if each.kind in _BY_NAME}
    offers = OFFERED["loop" if is_loop else "class"]
    offered = tuple(key for key in offers if key in named and named[key].default is Parameter.empty)
    arguments = {key: named[key] for key in reversed(named) if key not in offered}
    if "name" in arguments:
        raise InputError(f"{name} has an argument `name`, which method.name hides. Rename it.")
    takes_any = any(each.kind is Parameter.VAR_KEYWORD for each in parameters)
    if is_loop:
        return MethodSignature(name, arguments, offered, is_loop=True, takes_any=takes_any)
    needs_labels = code.needs_labels or code.skips_unlabelled or bool(offered)
    fewest = code.Arguments.fewest_views if code.Arguments else 1
    return MethodSignature(name, arguments, offered, code.defaults, False, needs_labels, fewest, takes_any)


_read: dict[tuple[str, str], MethodSignature] = {}


def signature_of(name: str) -> MethodSignature:
    """Imports a user's module, once for each version of its code."""
    if isinstance(name, Plugin):
        if (key := (str(name), name.digest())) not in _read:
            name.check()
            _read[key] = read_signature(str(name), name.load())
        return _read[key]
    described = METHODS[name][1]
    return MethodSignature(
        name,
        {each.name: each for each in _fields(described)},
        defaults=described.defaults,
        needs_labels=described.needs_labels,
        fewest_views=described.fewest_views,
    )
