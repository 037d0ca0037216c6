"""Finds installed fonts for the characters that a figure's own font lacks, such as Chinese or Japanese ones."""

import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.text import Text


def fit_fonts(figure: Figure) -> list[str]:
    """Gives each text the further fonts that it needs. Returns the texts that no font can draw whole."""
    undrawn = []
    for text in figure.findobj(Text):
        if text.get_text().isascii() or not text.get_visible():
            continue
        families = list(text.get_fontfamily())
        for character in dict.fromkeys(text.get_text()):
            if unicodedata.category(character)[0] == "C" or any(
                _has(_file_of(name), character) for name in families
            ):
                continue
            if family := next((name for name, file in _installed().items() if _has(file, character)), None):
                families.append(family)
            else:
                undrawn.append(text.get_text())
        text.set_fontfamily(families)
    return list(dict.fromkeys(undrawn))


def undrawn_warning(texts: Sequence[str]) -> str:
    names = list(dict.fromkeys(texts))
    return (
        f"No installed font has the characters of {', '.join(map(repr, names[:3]))}"
        f"{' and others' * (len(names) > 3)}, so figures show boxes. Install a font that has them (for Chinese, "
        "Japanese or Korean, Noto Sans CJK: `apt install fonts-noto-cjk`) and make the report again, or rename them."
    )


@cache
def _installed() -> dict[str, str]:
    """Each family's most regular file; sans-serif families first."""
    manager = font_manager.fontManager
    # Matplotlib keeps its list from the first import, and so would miss a font installed on our advice.
    for file in set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}:
        with suppress(OSError, RuntimeError, ValueError):  # such as fonts of coloured bitmaps
            manager.addfont(file)
    # "Last Resort" claims every character, and draws each as a box.
    fonts = [font for font in manager.ttflist if "lastresort" not in font.name.lower().replace(" ", "")]
    files: dict[str, str] = {}
    for font in sorted(fonts, key=_plainness):
        files.setdefault(font.name, font.fname)
    return files


def _plainness(font: font_manager.FontEntry) -> tuple[object, ...]:
    is_regular = font.style == "normal" and font.weight in (400, "normal")
    return not is_regular, "Sans" not in font.name, "Mono" in font.name, font.name, font.fname


@cache
def _has(file: str | None, character: str) -> bool:
    with suppress(OSError, RuntimeError):
        return file is not None and bool(font_manager.get_font(file).get_char_index(ord(character)))
    return False


@cache
def _file_of(family: str) -> str | None:
    with suppress(ValueError):
        return font_manager.findfont(FontProperties(family=[family]), fallback_to_default=False)
    return None
