"""`compare --out`: a page, booktabs tables and figures."""

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from mi_ray.analysis import figures
from mi_ray.analysis.comparison_words import EncoderRanking, assumptions, footnote, rankings
from mi_ray.analysis.measure_columns import axis_label, measured_columns
from mi_ray.analysis.monitor_report import draw_measure
from mi_ray.analysis.page import Block, Page, PageSection, Plot, Table
from mi_ray.analysis.report import Report, write_page
from mi_ray.config.description import qualifier
from mi_ray.store.storage import Storage
from mi_ray.tables.writing import latex_comment, write_csv, write_latex

_SHADES = {"best": figures.colour(0), "worse": figures.colour(1), "better": figures.colour(2)}


def _differences(ranking: EncoderRanking) -> Figure:
    rows, names = ranking.rows, [figures.short(name, 44) for name in ranking.rows["encoder"]]
    figure = Figure(
        figsize=(4.4 + 0.065 * max(map(len, names)), 0.9 + 0.27 * len(rows)), layout="constrained"
    )
    axes = figure.add_subplot()
    axes.axvline(0, color="black", linewidth=0.8)
    for place, (_, row) in enumerate(rows.iterrows()):
        shade = _SHADES.get(row["verdict"], figures.GREY)
        axes.plot(
            ranking.scale * row[["difference_low", "difference_high"]],
            [place] * 2,
            color=shade,
            linewidth=1.6,
        )
        fill = "white" if row["verdict"] == "cannot tell" else shade
        axes.plot(
            ranking.scale * row["difference"], place, "o", color=shade, markerfacecolor=fill, markersize=5
        )
        axes.text(1.02, place, row["verdict"], transform=axes.get_yaxis_transform(), va="center", color=shade)
    axes.set_yticks(range(len(rows)), names)
    words = axis_label(ranking.column or "")[0].replace("(%)", "(points)")
    axes.set(ylim=(len(rows) - 0.4, -0.6), xlabel=f"{words}, minus the best's")
    axes.locator_params(axis="x", nbins=5)
    return figure


def _by_depth(ranking: EncoderRanking) -> Figure:
    rows, available = ranking.rows, measured_columns(ranking.rows)
    columns = [
        name for name in (ranking.column, "mi_label_bits", "mi_label_linear_bits") if name in available
    ]
    figure, panels = figures.panels(len(columns or available), 3, (3.2, 2.9))
    networks = {name: own.sort_values("depth") for name, own in rows.groupby("network", sort=False)}
    layers = {tuple(own["layer"]) for own in networks.values()}
    for axes, column in zip(panels, columns or available, strict=True):
        for place, (name, own) in enumerate(networks.items()):
            depth = own["depth"] if len(layers) == 1 else own["depth"] / len(own)
            draw_measure(axes, depth, own, column, figures.colour(place), figures.short(name, 44))
            if "best_layer" in own:
                best = own["best_layer"].astype(bool)
                value = axis_label(column)[1] * own[column][best]
                axes.plot(
                    depth[best],
                    value,
                    "*",
                    color=figures.colour(place),
                    markersize=11,
                    markeredgecolor="black",
                )
        if len(layers) == 1:
            every = -(-len(own) // 14)
            names = [figures.short(layer, 18) for layer in own["layer"]]
            axes.set_xticks(own["depth"].to_numpy()[::-every], names[::-every], rotation=60, ha="right")
        else:
            axes.set_xlabel("depth, as a share of the network's blocks")
    figures.shared_legend(figure)
    return figure


def _side_by_side(ranking: EncoderRanking) -> Figure:
    columns = measured_columns(ranking.rows)
    figure, panels = figures.panels(len(columns), 3, (3.2, 0.9 + 0.25 * len(ranking.rows)))
    for place, (axes, column) in enumerate(zip(panels, columns, strict=True)):
        words, scale = axis_label(column)
        ends = [ranking.rows.get(qualifier(column, end)) for end in ("low", "high")]
        if ends[0] is not None and ends[1] is not None:
            axes.hlines(range(len(ranking.rows)), scale * ends[0], scale * ends[1], color=figures.colour(0))
        axes.plot(scale * ranking.rows[column], range(len(ranking.rows)), "o", color=figures.colour(0))
        axes.set_yticks(
            range(len(ranking.rows)),
            [figures.short(name) * (place % 3 == 0) for name in ranking.rows["encoder"]],
        )
        axes.set(ylim=(len(ranking.rows) - 0.5, -0.5), xlabel=words)
    return figure


def _blocks(ranking: EncoderRanking, suffix: str) -> list[Block]:
    latex = f"{latex_comment(f'{ranking.title}. Needs the booktabs package.')}\n{write_latex(ranking.shown)}"
    files = {
        "tex": latex.encode(),
        "csv": write_csv(ranking.rows.drop(columns=["encoder_info", "warnings"], errors="ignore")).encode(),
    }
    blocks: list[Block] = [Table(ranking.shown, name=f"comparison{suffix}", files=files)]
    if not measured_columns(ranking.rows):
        return blocks
    if ranking.by_depth:
        caption = (
            "On test images, with 95% intervals."
            + " A star marks the layer that validation images chose." * bool(ranking.column)
        )
        return [Plot(f"by_depth{suffix}", _by_depth(ranking), caption), *blocks]
    if ranking.column:
        return [
            *blocks,
            Plot(
                f"differences{suffix}",
                _differences(ranking),
                "The intervals hold together with 95% confidence.",
            ),
        ]
    return [
        *blocks,
        Plot(f"measures{suffix}", _side_by_side(ranking), "On test images. Bars are 95% intervals."),
    ]


def write_comparison(table: pd.DataFrame, out: Storage) -> Report:
    """`table` is what `compare` returns."""
    each = list(rankings(table))
    warnings = dict.fromkeys(warning for listed in table["warnings"].dropna() for warning in listed)
    page = Page(
        f"Each encoder is frozen, and all are measured on the same images. {footnote(table)}",
        [],
        notices=list(warnings),
    )
    with matplotlib.rc_context(figures.STYLE):
        for place, ranking in enumerate(each, start=1):
            start = f"{ranking.title.rpartition(':')[0]}: " * (len(each) > 1)
            page.answer += [start + sentence for sentence in ranking.sentences]
            page.sections.append(PageSection(ranking.title, _blocks(ranking, f"_{place}" * (len(each) > 1))))
        infos = pd.DataFrame(table["encoder_info"].dropna().tolist()).drop_duplicates("name", keep="last")
        ran = Table(infos[["name", "architecture", "weights", "input_size", "mean", "std"]])
        page.sections.append(PageSection("What ran", [ran, *assumptions(table)]))
        question = "Which layer is best?" if "depth" in table else "Which encoder is best?"
        return write_page(out, "compare", question, page, table.drop(columns=["encoder_info", "warnings"]))
