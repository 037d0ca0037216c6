"""Registers the commands and turns errors into exit statuses."""

import errno
import gc
import io
import logging
import sys
from collections.abc import Sequence

import typer

from mi_ray.cli import (
    cache,
    compare,
    correlate,
    doctor,
    effects,
    estimate,
    evaluate,
    export_encoder,
    measure,
    results,
    run,
    sweeps,
)
from mi_ray.errors import InputError
from mi_ray.text import for_terminal
from mi_ray.tune.streams import forgiving_streams

app = typer.Typer(
    help="What did this contrastive encoder learn, in bits, and which setting caused it?",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

app.command()(run.run)
app.command("list")(sweeps.list_sweeps)
app.command()(sweeps.new)
app.command()(results.status)
app.command()(results.report)
app.command()(results.export)
app.command()(effects.effects)
app.command()(correlate.correlate)
app.command()(estimate.estimate)
app.command()(measure.measure)
app.command()(evaluate.evaluate)
app.command()(compare.compare)
app.command()(export_encoder.export_encoder)
app.command()(doctor.doctor)
app.command()(cache.cache)


@app.callback()
def _group() -> None:
    pass


class _TerminalFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        return prefix + for_terminal(record.getMessage())


def main(arguments: Sequence[str] | None = None, sweep: object = None) -> None:
    """Exits with 0 when done, 1 if a trial failed, 2 on bad input and 130 when interrupted."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # τ or ± must not crash a terminal that lacks them
            stream.reconfigure(errors="backslashreplace")
    gc.set_threshold(50_000)  # or a large report spends its time searching records for cycles
    with forgiving_streams(output=False):
        _run_command(arguments, sweep)


def _run_command(arguments: Sequence[str] | None, sweep: object) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_TerminalFormatter())
    logger = logging.getLogger("mi_ray")
    before = logger.handlers, logger.propagate, logger.level
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(logging.INFO)
    try:
        app(args=arguments, prog_name="mi-ray", obj=sweep)
    except InputError as error:
        print(f"Error: {for_terminal(error)}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:  # a full disk, above all; whatever was stored is whole
        if error.errno == errno.ENOENT and error.filename is None:
            raise  # it says nothing without its traceback
        print(
            f"Error: {for_terminal(error).rstrip('.')}. Mend that, and run the same command again.",
            file=sys.stderr,
        )
        sys.exit(1)
    finally:
        logger.handlers, logger.propagate = before[:2]
        logger.setLevel(before[2])
