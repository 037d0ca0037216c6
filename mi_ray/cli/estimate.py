"""`mi-ray estimate`: two files in, bits out."""

import logging
from typing import Annotated, Any

import typer

from mi_ray.cli.columns import take_columns
from mi_ray.cli.output import print_json, print_text
from mi_ray.errors import InputError

logger = logging.getLogger("mi_ray")

_LABEL_MEASURES = ("label_entropy_bits", "accuracy", "balanced_accuracy")


def estimate(
    x: Annotated[
        str,
        typer.Option("--x", metavar="FILE", help="An array or table, one item a row; FILE:KEY picks one."),
    ],
    y: Annotated[
        str | None, typer.Option("--y", metavar="FILE", help="The same items' other variable.")
    ] = None,
    labels: Annotated[
        str | None,
        typer.Option(metavar="FILE_OR_COLUMN", help="Classes: a file, or a column of the --x table."),
    ] = None,
    estimator: Annotated[
        str, typer.Option(help="auto, or a named one such as infonce, smile-5 or ksg.")
    ] = "auto",
    critic: Annotated[
        str | None,
        typer.Option(help="For a named neural estimator: inner, bilinear, separable (default) or joint."),
    ] = None,
    seed: Annotated[int, typer.Option(help="Chooses the splits and starting weights.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    given: Annotated[
        str | None,
        typer.Option(
            metavar="FILE_OR_COLUMN", help="A third variable z, for I(x; y | z): a site, or a baseline."
        ),
    ] = None,
    groups: Annotated[
        str | None,
        typer.Option(metavar="FILE_OR_COLUMN", help="Each row's subject. Subjects are held out whole."),
    ] = None,
    ordered: Annotated[
        bool, typer.Option("--ordered", help="The rows are a series: hold out blocks, with gaps between.")
    ] = False,
) -> None:
    """Estimate the mutual information between two arrays, or features and labels, in bits."""
    if (y is None) == (labels is None):
        raise InputError("Give either --y FILE or --labels FILE_OR_COLUMN, and not both.")
    from mi_ray.tables.arrays import read_array

    sources = {flag: source for flag, source in (("--x", x), ("--y", y)) if source is not None}
    sides, taken = take_columns(
        {flag: read_array(source) for flag, source in sources.items()},
        {"--labels": labels, "--given": given, "--groups": groups},
        sources,
    )

    from mi_ray.mi.estimate import check_design, check_options, estimate_pairs
    from mi_ray.mi.prepare import StudyDesign, prepare

    check_options(estimator, critic, seed)
    design = StudyDesign(
        taken.get("--given"), taken.get("--groups"), ordered, (str(given), str(groups)), "," in str(given)
    )
    check_design(estimator, design)
    pairs = prepare(
        sides["--x"],
        taken["--labels"] if y is None else sides["--y"],
        (x, y or str(labels)),
        y_is_labels=y is None,
        one_hot_labels=estimator != "auto",
        design=design,
    )
    result = estimate_pairs(pairs, estimator, critic, seed)
    report = result.to_dict()
    if labels is not None:
        report |= {key: result.details.get(key) for key in _LABEL_MEASURES}
        report |= result.details.get("same_class") or _class_mi(report, pairs, seed)
    if as_json:
        print_json(report)
    else:
        print_text(_describe(report, is_conditional=pairs.z is not None))


def _class_mi(report: dict[str, Any], pairs: Any, seed: int) -> dict[str, Any]:
    """Beside a named estimator; the default one gives it itself."""
    from mi_ray.metrics.same_class import class_mi
    from mi_ray.mi.estimate import same_class_columns
    from mi_ray.mi.result import estimate_columns

    if pairs.z is not None:  # it has no conditional form
        return estimate_columns("mi_class", None)
    try:
        if pairs.dependence.units is not None or pairs.dependence.is_ordered:
            return same_class_columns(pairs, seed)
        result = class_mi(pairs.x.numbers(), pairs.labels, seed=seed)
        warnings = [f"Same-class MI: {warning}" for warning in result.warnings]
    except InputError as error:  # I(x; label) stands without it
        result, warnings = None, [f"No same-class MI: {error}"]
    for warning in warnings:
        logger.warning(warning)
    report["warnings"] += warnings
    return estimate_columns("mi_class", result)


def _describe(report: dict[str, Any], is_conditional: bool = False) -> str:
    def bits(value: str, prefix: str) -> str:
        low, high, ceiling = (report[f"{prefix}{key}_bits"] for key in ("low", "high", "ceiling"))
        text = f"{report[value]:.3f} bits (95% interval {low:.3f} to {high:.3f}"
        text += "" if ceiling is None else f"; ceiling {ceiling:.2f}"
        return text + (", saturated)" if report[f"{prefix}saturated"] else ")")

    has_labels, details = "label_entropy_bits" in report, report["details"]
    kind = (
        "a lower bound on held-out rows"
        if report["kind"] == "lower_bound"
        else "a plug-in, which can err either way"
    )
    lines = {
        f"I(x; {'label' if has_labels else 'y'}{' | z' * is_conditional})": bits("mi_bits", ""),
        "Estimator": f"{report['estimator']}: {kind}",
        "p-value": f"{report['p_value']:.3g}, that the MI is 0"
        + " (approximate)" * details.get("p_value_is_approximate", False),
        "Rows": f"{details['rows']}"
        + "".join(f", in {details[key]} {key}" for key in ("groups", "blocks", "strata") if key in details),
    }
    if report["kind"] == "plug_in" and report["lower_bound_bits"] is not None:
        lines["Lower bound"] = f"{report['lower_bound_bits']:.3f} bits, on held-out rows"
    if has_labels:
        lines["H(label)"] = f"{report['label_entropy_bits']:.3f} bits, {details['classes']} classes"
        if report["accuracy"] is not None:
            lines["Accuracy"] = f"{report['accuracy']:.3f} (balanced {report['balanced_accuracy']:.3f})"
        if report["mi_class_bits"] is not None:
            lines["Same-class MI"] = bits("mi_class_bits", "mi_class_")
    width = max(15, *(len(name) + 2 for name in lines))
    return "\n".join(f"{name:<{width}}{value}" for name, value in lines.items())
