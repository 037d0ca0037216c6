"""Users' names in figures: each is in the legend, and is drawn or warned of."""

import io
import warnings

import matplotlib
import pandas as pd
import pytest

from mi_ray import effects
from mi_ray.analysis import figures
from mi_ray.analysis.fonts import fit_fonts
from mi_ray.analysis.page import Page, PageSection, Plot
from mi_ray.analysis.report import write_page
from mi_ray.cli.output import print_table
from mi_ray.store.storage import open_storage

# Matplotlib's own font lacks both. Another font that it ships has the first, and none has the second.
IN_ANOTHER_FONT, IN_NO_FONT = "\N{MATHEMATICAL BOLD FRAKTUR CAPITAL A}", "\N{CUNEIFORM SIGN A}"


def figure_of(*names):
    figure, (axes,) = figures.panels(1, size=(2, 1))
    for name in names:
        axes.plot([0, 1], label=name)
    figures.shared_legend(figure)
    return figure


@pytest.fixture
def without_cuneiform():
    if not fit_fonts(figure_of(IN_NO_FONT)):
        pytest.skip("A font on this machine has cuneiform.")


def test_a_name_that_starts_with_an_underscore_is_in_the_legend():
    figure, (axes,) = figures.panels(1)
    axes.plot([0, 1], label="_line")
    axes.scatter([0], [1], label="__dots")
    axes.bar([0, 1], [1, 2], label="_bars")
    axes.errorbar([0], [1], 0.1, label="_errors")
    axes.plot([1, 0])
    axes.bar([2], [1])
    axes.fill_between([0, 1], 0, 1)
    figures.shared_legend(figure)
    assert [text.get_text() for text in figure.legends[0].texts] == ["_line", "__dots", "_bars", "_errors"]


def test_a_long_legend_takes_no_room_from_the_panel():
    def inches(names):
        with matplotlib.rc_context(figures.STYLE):
            figure = figure_of(*(f"{'a long name ' * 4}{number}" for number in range(names)))
            figure.draw_without_rendering()
        return figure.axes[0].get_position().height * figure.get_figheight()

    assert inches(10) == pytest.approx(inches(1), rel=0.1)


def test_a_character_is_drawn_in_a_font_that_has_it():
    figure = figure_of(f"arm {IN_ANOTHER_FONT}")
    figure.axes[0].set_yticks([0], [IN_ANOTHER_FONT])
    with pytest.warns(UserWarning, match="missing from font"):
        figure.savefig(io.BytesIO())
    assert fit_fonts(figure) == []
    with warnings.catch_warnings(action="error"):
        figure.savefig(io.BytesIO())


def test_a_page_names_what_no_font_can_draw(tmp_path, caplog, without_cuneiform):
    section = PageSection("", [Plot("names", figure_of("größe", "точность", IN_NO_FONT), "")])
    write_page(open_storage(tmp_path), "", "", Page("", [], sections=[section]), pd.DataFrame({"a": [1]}))
    (warning,) = caplog.messages
    assert IN_NO_FONT in warning and "größe" not in warning and "fonts-noto-cjk" in warning
    assert "fonts-noto-cjk" in (tmp_path / "report.html").read_text()


def test_a_forest_plot_does_too(tmp_path, caplog, without_cuneiform):
    runs = pd.DataFrame(
        {"arm": ["base", IN_NO_FONT] * 3, "seed": [0, 0, 1, 1, 2, 2], "accuracy": [1, 2, 2, 4, 3, 4]}
    )
    effects(runs, out=tmp_path)
    assert "No installed font" in caplog.text


def test_wide_characters_keep_a_terminal_s_columns_in_line(capsys):
    print_table(["arm", "n"], [["学習率", 1], ["base", 2]])
    assert capsys.readouterr().out.splitlines()[2:] == ["学習率  1", "base    2"]
