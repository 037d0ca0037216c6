"""Reads and writes sweeps as YAML."""

import codecs
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from mi_ray.config.base import FromFile, absolute_path
from mi_ray.config.data import DATA_SOURCES
from mi_ray.errors import InputError
from mi_ray.planning.axes import Axis
from mi_ray.plugins import Plugin
from mi_ray.text import for_json

MAX_BYTES = 2**20
MAX_DEPTH = 20
MAX_VALUES = 200_000  # with aliases expanded


class _Loader(yaml.SafeLoader):
    """Refuses duplicate keys and runaway nesting. Dates, 007 and 1:30 stay text."""

    depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise yaml.YAMLError(f"it is nested more than {MAX_DEPTH} deep")
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def construct_number(self, node: yaml.ScalarNode) -> Any:
        digits = node.value.lstrip("+-")
        if ":" in digits or "_" in digits or (digits.isdigit() and digits.startswith("0") and digits != "0"):
            return node.value
        return self.construct_yaml_int(node) if node.tag.endswith("int") else self.construct_yaml_float(node)


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_number)
_Loader.add_constructor("tag:yaml.org,2002:float", _Loader.construct_number)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)


def _check_tree(root: yaml.Node) -> None:
    waiting, visited = [(root, 0)], 0
    while waiting:
        node, depth = waiting.pop()
        visited += 1
        if visited > MAX_VALUES or depth > MAX_DEPTH:
            raise yaml.YAMLError(f"its aliases expand past {MAX_VALUES:,} values or {MAX_DEPTH} levels")
        if isinstance(node, yaml.SequenceNode):
            waiting += [(item, depth + 1) for item in node.value]
        elif isinstance(node, yaml.MappingNode):
            seen = set()
            for key, value in node.value:
                if not isinstance(key, yaml.ScalarNode) or key.value in seen:
                    problem = f"the key {key.value!r} is given twice. Remove one"
                    problem = problem if isinstance(key, yaml.ScalarNode) else "a key must be a name"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
                waiting.append((value, depth + 1))


def parse_yaml(text: str, where: str) -> Any:
    try:
        loader = _Loader(text)
        if (root := loader.get_single_node()) is None:
            return None
        _check_tree(root)
        return loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        has_tab = "\t" in "".join(text.splitlines()[line : line + 1])
        cause = "it has a tab. YAML takes spaces only" if has_tab else error.problem
        raise InputError(f"{where}, line {line + 1}: {cause}.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{where} cannot be read as a sweep: {str(error).splitlines()[0]}.") from None


def _marked(value: Any, folder: Path) -> Any:
    if isinstance(value, dict):
        return {str(key): _marked(item, folder) for key, item in value.items()}
    if isinstance(value, list):
        return [_marked(item, folder) for item in value]
    return FromFile.at(value, folder) if isinstance(value, str) else value


def read_sweep_file(path: Path) -> dict[str, Any]:
    """The file's keys. Its text remembers the folder, so that paths are relative to the file."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. `mi-ray new NAME` writes a sweep file."
        ) from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is larger than {MAX_BYTES // 2**20} MiB, the limit for a sweep file.")
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if is_wide else "utf-8-sig")
    except UnicodeDecodeError:
        text = content.decode("cp1252", errors="replace")
    # A no-break space, pasted from a web page, would make an indented key a different key.
    keys = parse_yaml(text.replace("\xa0", " "), str(path))
    if not isinstance(keys, dict):
        raise InputError(f"{path} should hold keys such as `name`, `base` and `grid`. See `mi-ray new NAME`.")
    return dict(_marked(keys, path.absolute().parent))


def write_sweep_file(keys: Mapping[str, Any], paths: set[Path], heading: str) -> bytes:
    """YAML that runs from any folder: text that leads to one of `paths` is written as an absolute path."""

    def leads_to_input(text: Any) -> bool:
        place = absolute_path(text)
        return any(place == path or place in path.parents for path in paths)

    def declared(value: Any, key: str = "") -> Any:
        if isinstance(value, Axis):
            return {kind: declared(values, key) for kind, values in value.declared().items()}
        if isinstance(value, Mapping):
            return {str(name): declared(item, str(name)) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [declared(item, key) for item in value]
        if isinstance(value, str | os.PathLike) and value:
            names_source = key in ("name", "negatives") or key.endswith(".name")
            is_path = not (names_source and value in DATA_SOURCES) and key != "name" and leads_to_input(value)
            return str(absolute_path(value) if is_path else value)
        return str(Plugin.of(value)) if callable(value) else for_json(value)

    kept = {key: declared(value, key) for key, value in keys.items() if value}
    return (f"# {heading}\n" + yaml.safe_dump(kept, sort_keys=False, allow_unicode=True)).encode()
