"""The `newscat` command: finds the module that holds a command, runs it, and turns errors into messages."""

import atexit
import copy
import gc
import io
import logging
import os
import sys
from collections.abc import Iterator
from importlib import import_module
from typing import Annotated

import typer
from typer.core import TyperCommand, TyperGroup

from newscat import __version__
from newscat.cli.output import known_flags, print_stderr, translate_parameters
from newscat.exceptions import NewscatError, NotFoundError, UsageError

_log = logging.getLogger("newscat")
# Only the module of the command that runs is imported, to keep start-up short.
COMMAND_MODULES = {
    "ingest": ("ingest",),
    "feeds": ("feeds",),
    "search": ("search",),
    "events": ("events",),
    "summary": ("summary",),
    "rules": ("searches", "rules"),
    "alerts": ("alerts",),
    "publishing": ("serve", "export"),
    "rescore": ("rescore", "tags"),
    "classify": ("classify",),
    "words": ("words",),
    "train": ("train",),
    "evaluation": ("evaluate", "audit"),
    "bootstrap": ("bootstrap", "keywords"),
    "feedback": ("correct", "review", "learn"),
}


def _print_version(requested: bool) -> None:
    if requested:
        print(f"newscat {__version__}")
        raise typer.Exit


def _enable_debug_log(verbose: bool) -> None:
    if verbose and not _log.isEnabledFor(logging.DEBUG):
        _log.setLevel(logging.DEBUG)
        # The arguments are not logged: they may hold tokens and passwords.
        _log.debug("newscat %s, Python %s", __version__, sys.version.split()[0])


def _declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
    verbose: Annotated[
        bool,
        typer.Option("--verbose", "-v", callback=_enable_debug_log, help="Log each step to standard error."),
    ] = False,
) -> None:
    """Categorize news feeds, search them by category, and train your own categories."""


def build_app(command: str | None = None) -> typer.Typer:
    """Return the app with only the module of `command`, or with all commands if it is unknown."""
    app = typer.Typer(
        name="newscat",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_declare_global_options)
    modules = [module for module, commands in COMMAND_MODULES.items() if command in commands]
    for module in modules or COMMAND_MODULES:
        app.add_typer(import_module(f"newscat.cli.{module}").app)
    return app


class _MessageHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.relativeCreated / 1000:7.3f} {record.name}: " * (record.levelno < logging.WARNING)
        print_stderr(prefix + translate_parameters(record.getMessage()))


def _iterate_subcommands(group: object) -> Iterator[TyperCommand | TyperGroup]:
    for subcommand in getattr(group, "commands", {}).values():
        yield subcommand
        yield from _iterate_subcommands(subcommand)


def main() -> None:
    # Importing Numba allocates many objects and no garbage. Scanning them would be a quarter of start-up.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    _log.addHandler(_MessageHandler())
    # No command does matrix algebra large enough to repay starting BLAS threads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        name = next((argument for argument in sys.argv[1:] if argument not in ("--verbose", "-v")), None)
        command = typer.main.get_command(build_app(name))
        # Every subcommand takes --verbose too, but not -v, which `search` would find inside -vaccine.
        verbose_option = copy.copy(next(option for option in command.params if option.name == "verbose"))
        verbose_option.opts, verbose_option.expose_value = ["--verbose"], False
        for subcommand in _iterate_subcommands(command):
            subcommand.params.append(verbose_option)
            known_flags.update(flag for parameter in subcommand.params for flag in parameter.opts)
        command(prog_name="newscat")
    except NewscatError as error:
        print_stderr(f"newscat: {translate_parameters(str(error))}")
        sys.exit(2 if isinstance(error, UsageError | NotFoundError) else 1)
