"""`mi-ray effects`: each setting against the baseline, in result folders or any table."""

from typing import Annotated

import typer

from mi_ray.cli.correlate import column_option
from mi_ray.cli.output import print_json, print_table, print_text
from mi_ray.text import for_terminal

SPOKEN_ROWS = 40


def effects(
    tables: Annotated[
        list[str],
        typer.Argument(metavar="TABLE_OR_DIR...", help="Result folders, or tables with one row a run."),
    ],
    by: Annotated[
        list[str] | None,
        column_option("--by", "Names the settings. Repeatable. Default: a sweep's arms and axes."),
    ] = None,
    baseline: Annotated[
        list[str] | None,
        typer.Option(metavar="VALUE", help="Or KEY=VALUE, repeatable. Default: `base`, else the first."),
    ] = None,
    metric: Annotated[str | None, column_option("--metric", "Default: decide.metric, else accuracy.")] = None,
    seed: Annotated[str, column_option("--seed", "Pairs the runs.")] = "seed",
    task: Annotated[str | None, typer.Option(metavar="NAME", help="Default: a sweep's main task.")] = None,
    margin: Annotated[
        float | None,
        typer.Option(metavar="M", help="An interval inside ±M is `same`. Default: decide.margin, else 0."),
    ] = None,
    lower_is_better: Annotated[
        bool | None,
        typer.Option("--lower-is-better/--higher-is-better", help="Default: the measure's own direction."),
    ] = None,
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="Write the table (CSV, LaTeX) and a forest plot here.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON list.")] = False,
) -> None:
    """Compare each setting with the baseline: difference, interval, verdict, and the seeds still needed."""
    from mi_ray.analysis.ablation.table import EffectsQuestion, answered
    from mi_ray.analysis.ablation.wording import EffectsWording

    asked = EffectsQuestion(by or (), baseline or (), metric, seed, task, margin, lower_is_better)
    table = answered(tables, asked, out)
    if as_json:
        for note in table.notes:
            typer.echo(for_terminal(note), err=True)
        frame = table.frame()
        return print_json(frame.astype(object).where(frame.notna(), None).to_dict("records"))
    words = EffectsWording(table)
    shown = words.readable()
    print_table(list(shown.columns), shown.to_numpy().tolist())
    print_text("\n" + "\n".join([words.caption(), *table.notes]))
    if len(table.rows) <= SPOKEN_ROWS:
        print_text("\n" + "\n".join(words.sentences()))
