"""Users' own code, named as `module:function`."""

import ast
import hashlib
import importlib
import inspect
import re
import sys
import sysconfig
from collections.abc import Callable, Iterator
from functools import cache, reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from mi_ray.errors import InputError, unknown
from mi_ray.plugins.by_value import HEADING, written_as_module

_FORM = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")
_INSTALLED = {Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")}
_NOT_THE_USER_S = _INSTALLED | {
    (Path(__file__).parents[1] / part).resolve() for part in ("", "trainables", "analysis", "sweeps")
}
_loaded_digests: dict[str, str] = {}


def is_plugin(text: str) -> bool:
    return _FORM.fullmatch(text) is not None


def resolve(target: str) -> Any:
    """Imports `module:attribute`."""
    module, _, attribute = target.partition(":")
    return reduce(getattr, attribute.split("."), importlib.import_module(module))


def forget_imports() -> None:
    """The next `load` runs a user's module anew, so that nothing it holds passes from trial to trial."""
    _loaded_digests.clear()


@cache
def is_users_file(file: str) -> bool:
    """A notebook's cell counts as one."""
    folders = {*Path(file).parents, *Path(file).resolve().parents}
    return not file.startswith("<frozen") and not _NOT_THE_USER_S & folders


def is_users_class(kind: type) -> bool:
    module = sys.modules.get(kind.__module__)
    if module is None or kind.__module__ == "__main__":
        return True
    return is_users_file(getattr(module, "__file__", None) or "<frozen>")


def _is_local(module: ModuleType) -> bool:
    """Whether it lies beside the notebook or script, where a worker would not find it."""
    file, script = (getattr(each, "__file__", None) for each in (module, sys.modules["__main__"]))
    if not file or not file.endswith(".py") or not is_users_file(file):
        return False
    roots = [Path.cwd(), *([Path(script).absolute().parent] if script else [])]
    return any(_module_file(root, module.__name__) for root in roots)


def _can_import(function: Any) -> bool:
    name = getattr(function, "__qualname__", "<object>")
    module = inspect.getmodule(function)
    file = getattr(module, "__file__", None)
    if file is None or "<" in name or not Path(file).is_file():
        return False
    if function.__module__ != "__main__":
        return True
    # Importing a script without a guard would start its sweep again.
    is_guarded = re.search(
        r"^if __name__ ?== ?.__main__.", Path(file).read_text(errors="replace"), re.MULTILINE
    )
    is_there = getattr(module, name.partition(".")[0], None) is not None
    return bool(is_guarded) and is_there and not getattr(function, "travels_by_value", False)


def _module_file(root: Path, module: str) -> Path | None:
    stem = root.joinpath(*module.split("."))
    return next((path for path in (stem / "__init__.py", Path(f"{stem}.py")) if path.is_file()), None)


def _imported_by(path: Path, package: list[str]) -> Iterator[str]:
    try:
        tree = ast.parse(path.read_bytes(), str(path))
    except SyntaxError as error:
        raise InputError(f"{path}, line {error.lineno}: {error.msg}. Mend the plug-in's code.") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parts = package[: len(package) - node.level + 1] if node.level else []
            parts = parts + ([node.module] if node.module else [])
            yield from (".".join([*parts, alias.name]) for alias in node.names)


class Plugin(str):
    """The text `module:function`, with the folder in which the module was found."""

    root: Path
    _function: Any = None
    installed: bool  # part of the environment, which every node has; otherwise the user's own files

    @classmethod
    def located(cls, target: str, folder: Path) -> "Plugin":
        """Looks beside the sweep file, in the working directory, then on the path. Imports nothing."""
        module = target.partition(":")[0]
        for root in (folder, Path.cwd(), *(Path(entry).absolute() for entry in sys.path)):
            if _module_file(root, module):
                plugin = cls(target)
                plugin.root, plugin.installed = root, root in _INSTALLED
                return plugin
        raise InputError(
            f"Plug-in {target!r}: no module {module!r} in {folder} or on the Python path. "
            f"Put {module.replace('.', '/')}.py beside the sweep file or in the working directory."
        )

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "Plugin":
        if not _can_import(function):
            return cls.located(*written_as_module(function, _is_local))
        name, file = function.__qualname__, inspect.getfile(sys.modules[function.__module__])
        module = Path(file).stem if function.__module__ == "__main__" else function.__module__
        depth = module.count(".") + (Path(file).name == "__init__.py")
        return cls.located(f"{module}:{name}", Path(file).absolute().parents[depth])

    def sources(self) -> dict[str, Path]:
        """The module, and whatever it imports from the same folder, by module name."""
        found: dict[str, Path] = {}
        waiting = [self.partition(":")[0]]
        while waiting:
            parts = waiting.pop().split(".")
            if parts[0] == "mi_ray":
                continue
            for name in (".".join(parts[: end + 1]) for end in range(len(parts))):
                if name in found or not (path := _module_file(self.root, name)):
                    continue
                found[name] = path
                if not self.installed:
                    waiting += _imported_by(path, list(path.relative_to(self.root).parts[:-1]))
        return found

    def files(self) -> dict[str, bytes]:
        """The sources by relative path, to send to a node that lacks them."""
        paths = [] if self.installed else self.sources().values()
        return {path.relative_to(self.root).as_posix(): path.read_bytes() for path in paths}

    def check(self) -> None:
        """Refuses a name that the module's text never mentions, without running the module."""
        module, _, name = self.partition(":")
        if (path := self.sources().get(module)) is None or self.installed:
            return
        text = path.read_text(errors="replace")
        if "import *" not in text and not re.search(rf"\b{re.escape(name.split('.')[0])}\b", text):
            raise unknown(
                f"function in {path}:", name, re.findall(r"^(?:def|class) (\w+)", text, re.MULTILINE)
            )

    def is_function(self) -> bool:
        """Whether its module's text has a `def` of this name. Runs nothing."""
        module, _, name = self.partition(":")
        path, pattern = _module_file(self.root, module), rf"^def {re.escape(name)}\b"
        return path is not None and bool(re.search(pattern, path.read_text(errors="replace"), re.MULTILINE))

    def parameters(self) -> list[str] | None:
        """Their names, if it is a plain function without decorators. Runs nothing."""
        module, _, name = self.partition(":")
        path = _module_file(self.root, module)
        for node in ast.parse(path.read_bytes()).body if path else ():
            if isinstance(node, ast.FunctionDef) and node.name == name and not node.decorator_list:
                return [each.arg for each in (*node.args.args, *node.args.kwonlyargs)]
        return None

    def digest(self) -> str:
        hasher = hashlib.sha256()
        for name, path in sorted(self.sources().items()):
            code = path.read_bytes()
            hasher.update(
                name.encode() + b"\0" + (code.partition(b"\n")[0] if code.startswith(HEADING) else code)
            )
        return hasher.hexdigest()[:20]

    def pinned(self) -> "Plugin":
        """A copy that has loaded its function now, and keeps it if the file is edited later."""
        copy = Plugin.located(self, self.root)
        copy._function = self.load()
        return copy

    def load(self) -> Any:
        """Imports the function. Code that was edited since its last import is imported again."""
        if self._function is not None:
            return self._function
        module, digest = self.partition(":")[0], self.digest()
        if not self.installed and _loaded_digests.get(module) != digest:
            for name, path in self.sources().items():
                sys.modules.pop(name, None)
                # Bytecode is matched by size and whole seconds, which a quick edit can keep.
                for compiled in path.parent.glob(f"__pycache__/{path.stem}.*.pyc"):
                    compiled.unlink(missing_ok=True)
            importlib.invalidate_caches()
        sys.path.insert(0, str(self.root))
        try:
            function = resolve(self)
        except Exception as error:
            raise InputError(
                f"Plug-in {str(self)!r} does not load: {error!r}. Mend its code or name."
            ) from error
        finally:
            # It stays on the path, last, for imports made when the function is called.
            sys.path.remove(str(self.root))
            if str(self.root) not in sys.path:
                sys.path.append(str(self.root))
        _loaded_digests[module] = digest
        return function
