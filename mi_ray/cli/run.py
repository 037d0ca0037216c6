"""`mi-ray run`."""

import os
import shlex
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from mi_ray.cli.output import print_table, print_text
from mi_ray.cli.results import print_report

if TYPE_CHECKING:
    from mi_ray.running.driver import Run


def run(
    context: typer.Context,
    sweep: Annotated[
        str, typer.Argument(metavar="NAME|FILE.yaml", help="See `mi-ray list` and `mi-ray new`.")
    ],
    preset: Annotated[
        str, typer.Option(help="smoke: seconds. laptop: minutes, offline. paper: as published, for GPUs.")
    ] = "laptop",
    out: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Default results/NAME; or s3://…. Running again resumes."),
    ] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting. Repeatable.")
    ] = None,
    grid: Annotated[
        list[str] | None, typer.Option(metavar="KEY=A,B,C", help="Replace or add an axis. Repeatable.")
    ] = None,
    seeds: Annotated[int | None, typer.Option(min=1, metavar="N", help="Seeds for each setting.")] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List the trials and their time. Store nothing.")
    ] = False,
    retry_failed: Annotated[bool, typer.Option("--retry-failed", help="Run failed trials again.")] = False,
    address: Annotated[str | None, typer.Option(help="A running Ray cluster: HOST:PORT or auto.")] = None,
    cpus_per_trial: Annotated[float | None, typer.Option(metavar="N", help="Default 1.")] = None,
    gpus_per_trial: Annotated[
        float | None,
        typer.Option(metavar="F", help="0.25 puts four trials on a GPU. Default: chosen to fit."),
    ] = None,
    no_dashboard: Annotated[
        bool, typer.Option("--no-dashboard", help="Do not start Ray's dashboard.")
    ] = False,
    no_ray: Annotated[
        bool, typer.Option("--no-ray", help="Run the trials one by one in this process.")
    ] = False,
    no_timing: Annotated[
        bool, typer.Option("--no-timing", help="With --dry-run: run no steps to time the trials.")
    ] = False,
    rerun: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ID|ARM|KEY=VALUE|all", help="Train and measure stored trials again. Repeatable."
        ),
    ] = None,
    time_limit: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="A trial that takes longer fails: 90s, 30m, 2h. Default: none."),
    ] = None,
    wait_for_nodes: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="How long a cluster may lack a node that fits. Default 30m."),
    ] = None,
) -> None:
    """Run a sweep, and write its report."""
    from mi_ray.cli.settings import parse_grid, parse_set
    from mi_ray.sweep import Sweep
    from mi_ray.tune.launch import Launch, stopping_on_signals
    from mi_ray.tune.streams import forgiving_streams

    context.with_resource(forgiving_streams())
    try:
        with stopping_on_signals():
            changes = {"base": parse_set(settings), "grid": parse_grid(grid), "seeds": seeds}
            launch = Launch(
                address,
                cpus_per_trial,
                gpus_per_trial,
                not no_dashboard,
                not no_ray,
                (),
                time_limit,
                wait_for_nodes,
            )
            declared = context.obj or Sweep.load(sweep)
            planned = declared.prepare(out, preset, changes, launch, retry_failed, rerun or ())
            if dry_run:
                return _print_plan(planned, not no_timing)
            report = planned.execute()
    except KeyboardInterrupt:
        same = "the same command without --rerun" if rerun else "the same command"
        typer.echo(
            f"\nStopped. Finished trials are stored. To resume, run {same}:\n  {_command()}",
            err=True,
        )
        raise typer.Exit(130) from None
    print_report(report)
    if planned.failures:
        typer.echo(f"{len(planned.failures)} trials failed; --retry-failed runs them again.", err=True)
        raise typer.Exit(1)


def _command() -> str:
    program = os.path.basename(sys.argv[0])
    start = ["python", "-m", "mi_ray"] if program == "__main__.py" else ["python"] * program.endswith(".py")
    words = start + sys.argv[program == "__main__.py" :]
    pairs = zip(["", *words], words, strict=False)
    return shlex.join(word for before, word in pairs if "--rerun" not in (before, word.partition("=")[0]))


def _print_plan(planned: "Run", timing: bool) -> None:
    from mi_ray.config.gpu_memory import assumption

    states = planned.states()
    print_table(
        ["trial", "status", "action", "settings"],
        ([s.entry.id, s.status, "run" if planned.must_run(s) else "keep", s.entry.label] for s in states),
    )
    waiting = {state.entry.id for state in states if planned.must_run(state)}
    stored = len({state.entry.id for state in states}) - len(waiting)
    print_text(f"\n{stored + len(waiting)} trials: {stored} already stored, {len(waiting)} to run.")
    if search := planned.search:
        minutes = search.config.minutes
        budget = [f"{search.config.trials or 20} trials"] if search.config.trials or not minutes else []
        budget += [f"{minutes:g} minutes"] if minutes else []
        print_text(f"The search adds trials over {', '.join(search.axes)}, up to {' or '.join(budget)}.")
    fewest, most = planned.ahead()
    if planned.rounds and len(most) > len(waiting):
        count = " to ".join(map(str, dict.fromkeys(len(jobs) - len(waiting) for jobs in (fewest, most))))
        print_text(f"Their results then call for {count} more.")
    launch, jobs = planned.launch, search.corners if search else planned.jobs
    needs = [job.gpu_gib for job in jobs]
    need = " to ".join(dict.fromkeys(f"{gib:.1f}" for gib in (min(needs), max(needs))))
    gpus = f"{launch.gpus_per_trial:g} GPU" if launch.gpus_per_trial is not None else None
    gpus = gpus or f"where there are GPUs, a share of a GPU that holds about {need} GiB"
    print_text(f"Resources for each trial: {launch.cpus_per_trial or 1:g} CPU; {gpus}.")
    if launch.gpus_per_trial is None:
        for assumed in dict.fromkeys(filter(None, (assumption(job.config) for job in jobs))):
            print_text(f"That need assumes {assumed}. If not, set --gpus-per-trial.")
    print_text(f"Results go to {planned.folder.location}")
    if most:
        sys.stdout.flush()  # the list need not wait for the timing
        if forecast := planned.forecast(timing):
            print_text(forecast.text())
        elif timing:
            print_text("Time: not known. The folder has no finished trial, and no step could be timed.")
