"""Makes the runs behind docs/findings.md, stores a summary of each, and writes that page from the summaries.

A run that is stopped resumes when the command is given again. Commit summaries/ and the page after each.
"""

import argparse
import logging
import sys
from pathlib import Path

from benchmarks.findings import page, summaries
from benchmarks.findings.runs import DATA, RUNS, FindingsRun
from mi_ray.errors import InputError, unknown
from mi_ray.running.driver import Run
from mi_ray.tune.launch import Launch, stopping_on_signals


def _list() -> None:
    stored = summaries.load()
    print(f"{'run':20}{'core-minutes':14}{'stored at':11}needs")
    for name, run in RUNS.items():
        minutes, commit = (
            " to ".join(map(str, dict.fromkeys(run.minutes))),
            stored.get(name, {}).get("commit"),
        )
        print(f"{name:20}{minutes:14}{commit or '–':11}{' '.join(map(summaries.option, run.data))}")
    first, most = (sum(run.minutes[end] for run in RUNS.values()) for end in (0, 1))
    print(f"In all: about {first} to {most} core-minutes, where a default trial takes 25 s.")


def _chosen(asked: argparse.Namespace) -> list[FindingsRun]:
    for name in set(asked.names) - RUNS.keys():
        raise unknown("run", name, RUNS)
    runs = [RUNS[name] for name in asked.names or RUNS]
    for run in runs:  # now, and not hours later
        for name in run.data:
            if not ((path := getattr(asked, name)) and path.exists()):
                problem = f"{path} does not exist" if path else "it is not given"
                raise InputError(
                    f"{run.sweep.name} needs {summaries.option(name)}, and {problem}. {DATA[name]}."
                )
    return runs


def planned(run: FindingsRun, asked: argparse.Namespace) -> Run:
    paths = {name: str(getattr(asked, name).absolute()) for name in run.data}
    launch = Launch(asked.address, dashboard=False, ray=not asked.no_ray)
    return run.sweep.prepare(
        asked.out / run.sweep.name, run.preset, {"base": paths}, launch, asked.retry_failed
    )


def _write_page() -> None:
    page.PAGE.write_text(page.page(summaries.load()), "utf-8")


def _run(asked: argparse.Namespace) -> None:
    for run in _chosen(asked):
        name, plan = run.sweep.name, planned(run, asked)
        if asked.dry_run:
            print(
                f"{name}: {' to '.join(dict.fromkeys(str(len(jobs)) for jobs in plan.ahead()))} trials to run."
            )
            continue
        commit, report = summaries.committed_state(), plan.execute()
        summaries.store(name, summaries.summary_of(run, asked.out / name, commit))
        _write_page()
        print(f"{name} is stored. Its report: {report.path}")


def parser() -> argparse.ArgumentParser:
    whole = argparse.ArgumentParser("python -m benchmarks.findings", description=__doc__)
    commands = whole.add_subparsers(required=True)
    commands.add_parser("list", help="The runs, the most valuable first.").set_defaults(do=lambda _: _list())
    commands.add_parser("page", help="Only write the page.").set_defaults(do=lambda _: _write_page())
    run = commands.add_parser("run", help="Make or resume runs.")
    run.set_defaults(do=_run)
    run.add_argument("names", nargs="*", help="Default: all, in order.")
    for name, meaning in DATA.items():
        run.add_argument(summaries.option(name), type=Path, metavar="PATH", help=f"{meaning}.")
    run.add_argument(
        "--out", type=Path, default=Path("results/findings"), help="Holds a folder for each run."
    )
    run.add_argument("--address", help="A running Ray cluster.")
    run.add_argument("--no-ray", action="store_true", help="One trial at a time, in this process.")
    run.add_argument("--retry-failed", action="store_true")
    run.add_argument("--dry-run", action="store_true", help="Only check the data and count the trials.")
    return whole


def main(words: list[str] | None = None) -> int:
    asked = parser().parse_args(words)
    try:
        with stopping_on_signals():
            asked.do(asked)
    except InputError as error:
        print(error, file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("\nStopped. Finished trials are stored; the same command resumes.", file=sys.stderr)
        return 130
    return 0


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("mi_ray").setLevel(logging.INFO)
    sys.exit(main())
