"""Code that no worker can import, from a notebook or a script, as a generated module that holds its pickle."""

import base64
import dis
import hashlib
import io
import re
import sys
import tempfile
from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import cloudpickle

from mi_ray.errors import InputError

# A pickle's bytes differ from one session to the next, so this first line stands for them in a trial's id.
HEADING = b"# Written by mi-ray from a notebook or script. Fingerprint: "
MAX_BYTES = 2**24
_NOT_BEHAVIOUR = {"__doc__", "__dict__", "__weakref__", "__module__", "__firstlineno__", "_abc_impl"}
_NOT_BEHAVIOUR |= {"__slotnames__", "__dataclass_fields__", "__dataclass_params__"}


def _global_names(code: CodeType) -> set[str]:
    own = {each.argval for each in dis.get_instructions(code) if each.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    return own.union(*(_global_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


class _Fingerprint:
    """Of what some code does: its bytecode and the values that it refers to, but not where it was typed."""

    def __init__(self, is_local: Callable[[ModuleType], bool]) -> None:
        self._is_local, self._seen = is_local, dict[int, tuple[int, Any]]()
        self.local_modules: dict[str, ModuleType] = {}

    def _is_own(self, name: str | None) -> bool:
        module = sys.modules.get(name or "")
        if module is not None and name != "__main__" and self._is_local(module):
            self.local_modules[module.__name__] = module
        return module is None or name == "__main__" or name in self.local_modules

    def of(self, value: Any) -> Any:
        if isinstance(value, str | bytes | int | float | complex | None):
            return repr(value)
        if isinstance(value, set | frozenset):
            return sorted(str(self.of(item)) for item in value)
        if type(value) in (list, tuple):
            return type(value).__name__, [self.of(item) for item in value]
        if isinstance(value, Mapping):
            return [self.of(pair) for pair in value.items()]
        if isinstance(value, CodeType):
            names = (value.co_names, value.co_varnames, value.co_freevars)
            return self.of((value.co_code, value.co_exceptiontable, value.co_consts, names))
        is_code = isinstance(value, type | FunctionType)
        if is_code and not (self._is_own(value.__module__) or "<" in value.__qualname__):
            return value.__module__, value.__qualname__
        if isinstance(value, ModuleType) and not self._is_own(value.__name__):
            return value.__name__
        if id(value) in self._seen:
            return "again", self._seen[id(value)][0]
        self._seen[id(value)] = len(self._seen), value  # kept, so that its id is not used twice
        return self.of(self._parts(value))

    def _parts(self, value: Any) -> Any:
        if isinstance(value, ModuleType | type):
            skipped = (
                (lambda name: name[:2] == "__")
                if isinstance(value, ModuleType)
                else _NOT_BEHAVIOUR.__contains__
            )
            parts = {name: part for name, part in sorted(vars(value).items()) if not skipped(name)}
            return value.__name__, getattr(value, "__bases__", ()), parts
        if isinstance(value, FunctionType):
            names = sorted(_global_names(value.__code__) & value.__globals__.keys())
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            used = {name: value.__globals__[name] for name in names}
            return value.__code__, value.__defaults__, value.__kwdefaults__, cells, used
        if isinstance(value, staticmethod | classmethod | MethodType):
            return value.__func__, getattr(value, "__self__", None)
        if isinstance(value, property):
            return value.fget, value.fset
        if isinstance(value, partial):
            return value.func, value.args, value.keywords
        if hasattr(value, "data_ptr") and hasattr(value, "tolist"):  # a tensor's pickle holds its address
            content = value.detach().cpu().contiguous().view(-1).view(sys.modules["torch"].uint8).numpy()
            return str(value.dtype), tuple(value.shape), hashlib.sha256(content).hexdigest()
        try:
            reduced = value.__reduce_ex__(4)
        except TypeError:  # such as a logger's lock: cloudpickle knows better, or refuses
            return cloudpickle.dumps(value)
        if isinstance(reduced, str):
            return reduced
        return *reduced[:3], [list(items or ()) for items in reduced[3:5]]


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):  # with its file's name, at which an error can point
            rebuild, parts = self.dispatch_table[CodeType](value)
            return rebuild, tuple(value.co_filename if part == "<dynamic-code>" else part for part in parts)
        reduced = super().reducer_override(value)
        if not isinstance(value, type) or reduced is NotImplemented:
            return reduced
        # Without its tracking id. With it, loading in this process would overwrite the notebook's own class.
        is_id = re.compile("[0-9a-f]{32}").fullmatch
        arguments = tuple(None if isinstance(part, str) and is_id(part) else part for part in reduced[1])
        return reduced[0], arguments, *reduced[2:]


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="mi-ray-code-")


def written_as_module(code: Any, is_local: Callable[[ModuleType], bool]) -> tuple[str, Path]:
    """`module:name`, and the folder that holds the module. What it uses of local modules goes with it."""
    name = getattr(code, "__name__", type(code).__name__)
    name, walk, content = name if name.isidentifier() else "function", _Fingerprint(is_local), io.BytesIO()
    added: list[ModuleType] = []
    try:
        fingerprint = hashlib.sha256(repr(walk.of(code)).encode()).hexdigest()
        file = Path(_scratch().name, f"session_{fingerprint[:8]}.py")
        if not file.exists():
            registered = cloudpickle.list_registry_pickle_by_value()
            added = [module for key, module in walk.local_modules.items() if key not in registered]
            for module in added:
                cloudpickle.register_pickle_by_value(module)
            _Pickler(content).dump(code)
            if content.tell() > MAX_BYTES:
                raise ValueError(f"with the values that it refers to, it exceeds {MAX_BYTES >> 20} MiB")
            loading = f"{name} = pickle.loads(base64.b64decode({base64.b64encode(content.getvalue())!r}))"
            file.write_bytes(HEADING + f"{fingerprint}\nimport base64\nimport pickle\n\n{loading}\n".encode())
    except Exception as error:  # pickling runs the code of whatever it meets
        raise InputError(
            f"{name} cannot be sent to workers: {error}. Make what it needs inside it, or put it in a .py "
            f"file and name it as 'module:{name}'."
        ) from error
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)
    return f"{file.stem}:{name}", file.parent
