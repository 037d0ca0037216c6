"""An effects table as files for a paper."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

import matplotlib

from mi_ray.analysis.ablation.forest import forest_plot
from mi_ray.analysis.ablation.table import EffectsTable
from mi_ray.analysis.ablation.wording import ALIGNMENT, EffectsWording
from mi_ray.analysis.figures import STYLE, figure_files
from mi_ray.analysis.fonts import fit_fonts, undrawn_warning
from mi_ray.errors import InputError
from mi_ray.store.storage import open_storage
from mi_ray.tables import writing

logger = logging.getLogger("mi_ray")


def table_files(words: EffectsWording) -> dict[str, bytes]:
    """By suffix. The CSV has the columns of `effects`; the others are rounded, for people."""
    shown, table = words.readable(), words.table
    remarks = [words.caption(), *table.notes, *table.warnings]
    comments = map(writing.latex_comment, [r"Needs \usepackage{booktabs}.", *remarks])
    paragraphs = map(writing.markdown_text, [*remarks, *words.sentences()])
    texts = {
        "csv": writing.write_csv(table.frame()),
        "tex": "\n".join([*comments, writing.write_latex(shown, ALIGNMENT[: shown.shape[1]])]),
        "md": writing.write_markdown(shown) + "".join(f"\n{paragraph}\n" for paragraph in paragraphs),
    }
    return {suffix: text.encode(errors="backslashreplace") for suffix, text in texts.items()}


def write_effects(table: EffectsTable, out: str | os.PathLike[str], inputs: Sequence[object]) -> None:
    words, storage = EffectsWording(table), open_storage(out)
    with matplotlib.rc_context(STYLE):
        figure = forest_plot(words)
        if undrawn := fit_fonts(figure):
            logger.warning(undrawn_warning(undrawn))
        files = table_files(words) | figure_files(figure)
    if Path(storage.location, "effects.csv").resolve() in [
        Path(each).resolve() for each in inputs if isinstance(each, str | os.PathLike)
    ]:
        raise InputError(f"--out {out} would overwrite an input table. Give another folder.")
    try:
        for suffix, content in files.items():
            storage.write(f"effects.{suffix}", content)
    except OSError as error:
        raise InputError(f"--out {out} cannot be written: {error.strerror}. Give another folder.") from None
    logger.info(f"Wrote {storage.location}/effects.{{{','.join(files)}}}")
