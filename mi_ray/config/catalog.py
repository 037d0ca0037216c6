"""The built-in sweeps and reports. A file in the right folder is all that it takes to add one."""

import ast
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]


def _modules(*folder: str) -> list[Path]:
    return sorted(path for path in _PACKAGE.joinpath(*folder).glob("*.py") if not path.name.startswith("_"))


def built_in_sweeps() -> dict[str, str]:
    """Each sweep's question: the first line of its docstring, read without running the file."""
    docstrings = {path.stem: ast.get_docstring(ast.parse(path.read_bytes())) for path in _modules("sweeps")}
    return {name: (text or "").partition("\n")[0] for name, text in docstrings.items()}


def built_in_reports() -> list[str]:
    return [path.stem for path in _modules("analysis", "reports")]
