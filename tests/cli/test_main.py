"""What old releases of typer get wrong beside a new click."""

import pytest
from typer.main import get_command

from mi_ray.cli.main import app


@pytest.mark.parametrize("command", get_command(app).commands)
def test_every_command_has_help(cli, command):
    status, text, _ = cli(command, "--help")
    assert status == 0 and f"Usage: mi-ray {command}" in text


@pytest.mark.parametrize("command", ["run", "new", "status"])
def test_a_missing_argument_is_named(cli, command):
    status, _, error = cli(command)
    assert status == 2 and "Missing argument" in error
