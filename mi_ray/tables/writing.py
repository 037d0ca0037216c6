"""Writes a table as CSV, Markdown or LaTeX, so that text in it stays text."""

import re
import unicodedata

import pandas as pd

from mi_ray.text import for_spreadsheet, for_terminal

_MARKDOWN = re.compile(r"[\\`*\[\]|~$!]|(?<![^\W_])_|_(?![^\W_])")  # an underscore inside a word is inert
_HTML = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_GREEK = {
    letter: unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
    for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
}
_SYMBOLS = {"±": "pm", "×": "times", "≤": "leq", "≥": "geq", "≈": "approx", "→": "to", "∞": "infty"}
_LATEX = str.maketrans(
    {mark: "\\" + mark for mark in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"}
    | {mark: f"$\\{name.title() if mark.isupper() else name.lower()}$" for mark, name in _GREEK.items()}
    | {mark: f"$\\{name}$" for mark, name in _SYMBOLS.items()}
    | {"−": "$-$", '"': r"\texttt{\char34}", "`": r"\textasciigrave{}"}
)


def write_csv(frame: pd.DataFrame) -> str:
    """CSV at full precision, in which no cell or column name runs as a spreadsheet formula."""
    safe = frame.astype(object).where(frame.notna(), "")
    known: dict[str, str] = {}  # a sweep's table repeats the same few texts

    def cell(value: object) -> str:
        if type(value) in (float, int, bool):
            return str(value)
        if type(value) is not str:
            return _csv_cell(value)
        return known.get(value) or known.setdefault(value, _csv_cell(value))

    rows = [safe.columns, *safe.to_numpy().tolist()]
    return "".join((",".join(map(cell, row)) or '""') + "\n" for row in rows)


def _csv_cell(value: object) -> str:
    text = str(value) if pd.api.types.is_number(value) else for_spreadsheet(str(value))
    # Also quotes ; and tab, at which a spreadsheet in another locale would start a new cell.
    return '"' + text.replace('"', '""') + '"' if re.search('[",;\t\r\n]', text) else text


def write_markdown(frame: pd.DataFrame) -> str:
    rows = [[markdown_text(cell) for cell in row] for row in _shown(frame)]
    rows.insert(1, ["---:" if numeric else "---" for numeric in _numeric(frame)])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def markdown_text(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", _one_line(text)).translate(_HTML)


def latex_comment(text: str) -> str:
    return f"% {_one_line(text)}"


def _one_line(value: object) -> str:
    return " ".join(for_terminal(value).split())


def write_latex(frame: pd.DataFrame, alignment: str = "") -> str:
    """A `tabular` with the rules of the booktabs package. Without `alignment`, numbers are set right."""
    header, *body = (" & ".join(map(_latex_cell, row)) + r" \\" for row in _shown(frame))
    alignment = alignment or "".join("r" if numeric else "l" for numeric in _numeric(frame))
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", header, r"\midrule", *body, r"\bottomrule"]
    return "\n".join([*lines, r"\end{tabular}", ""])


def _latex_cell(cell: str) -> str:
    text = re.sub(r"(?<![^\s\[(])-(?=\d)", "−", cell).translate(_LATEX)
    return re.sub("-(?=-)", "-{}", text)  # or --flag would get a dash


def _numeric(frame: pd.DataFrame) -> list[bool]:
    return [pd.api.types.is_numeric_dtype(dtype) for dtype in frame.dtypes]


def _shown(frame: pd.DataFrame) -> list[list[str]]:
    def show(value: object) -> str:
        return f"{value:.4g}" if isinstance(value, float) else _one_line(value)

    rows = frame.astype(object).where(frame.notna(), "").itertuples(index=False, name=None)
    return [[show(cell) for cell in row] for row in [frame.columns, *rows]]
