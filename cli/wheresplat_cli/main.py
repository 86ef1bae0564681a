"""The entry point, and the list of commands."""

import atexit
import gc
import logging
import sys
import warnings
from importlib import import_module

import typer

from wheresplat.errors import InputError
from wheresplat_cli.terminal import note

# Each is the function of that name in the module of that name, under commands/.
COMMANDS = [
    "demo",
    "build",
    "align",
    "extend",
    "report",
    "locate",
    "measure",
    "evaluate",
    "render",
    "view",
    "export",
    "info",
    "doctor",
    "serve",
]

app = typer.Typer(
    help="Photos in, a Gaussian splat map out; then one photo in, its camera pose out.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for name in COMMANDS:
    app.command()(getattr(import_module(f"wheresplat_cli.commands.{name}"), name))


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"wheresplat {version('wheresplat')}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(
        False, "--version", callback=_print_version, is_eager=True, help="Print the version."
    ),
) -> None:
    pass


class _LoggedWarnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(f"Warning: {record.getMessage()}")


def main(arguments: list[str] | None = None) -> None:
    """Always ends in SystemExit. Typer itself keeps Ctrl-C and a closed pipe quiet."""
    atexit.register(gc.freeze)  # or Python spends most of a second collecting torch's modules
    logging.getLogger("wheresplat").handlers = [_LoggedWarnings(logging.WARNING)]
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: note(f"Warning: {message}")
        try:
            app(arguments, prog_name="wheresplat")
        except (InputError, OSError) as error:  # such as a full disk under stdout
            note(f"Error: {error}")
            sys.exit(1)
