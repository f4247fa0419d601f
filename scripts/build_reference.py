"""Write docs/commands.md from the commands' own help. A test fails when it is out of date."""

from collections.abc import Iterator
from pathlib import Path

import typer.main
from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption

from newscat.cli.main import build_app

PAGE = Path(__file__).resolve().parent.parent / "docs" / "commands.md"
INTRODUCTION = """# Commands

Results go to standard output, as a table or with `--json` as one JSON document. Progress and messages go to
standard error. The exit status is 0 when done, 1 after a failure and 2 after wrong usage, which includes
naming a category, feed, tag or story that does not exist. `-h` or `--help` explains any command.
`--verbose`, before or after the command's name, logs each step to standard error.

Commands on stored stories take `--db PATH` (or `NEWSCAT_DB`; by default a file in your data directory) and
use that database's model. Commands on texts and files take `--model PATH` (by default the bundled model).
"""
_COMMON_OPTIONS = ("--db", "--json")


def _format_row(parameter: TyperArgument | TyperOption) -> str:
    is_option = parameter.param_type_name == "option"
    name = " / ".join((parameter.opts[0], *parameter.secondary_opts)) if is_option else ""
    if not getattr(parameter, "is_flag", False):
        name += f" {parameter.metavar or ('VALUE' if is_option else parameter.name.upper())}"
    default = parameter.show_default if isinstance(parameter.show_default, str) else parameter.default
    description = f"{parameter.help or ''}{f' Default: {default}.' if default else ''}".strip()
    cells = (cell.replace("|", r"\|") for cell in (f"`{name.strip()}`", description))
    return f"| {' | '.join(cells)} |"


def _format_sections(name: str, command: TyperCommand | TyperGroup) -> Iterator[str]:
    visible = [parameter for parameter in command.params if not getattr(parameter, "hidden", False)]
    rows = [_format_row(parameter) for parameter in visible if parameter.opts[0] not in _COMMON_OPTIONS]
    common = [f"`{parameter.opts[0]}`" for parameter in visible if parameter.opts[0] in _COMMON_OPTIONS]
    common_note = f" Takes {' and '.join(common)}." if common else ""
    yield f"## {name}\n\n{' '.join((command.help or '').split())}{common_note}\n"
    if rows:
        yield "\n".join(["| argument | meaning |", "|---|---|", *rows, ""])
    for child, subcommand in getattr(command, "commands", {}).items():
        yield from _format_sections(f"{name} {child}", subcommand)


def build_reference() -> str:
    root = typer.main.get_command(build_app())
    assert isinstance(root, TyperGroup)
    sections = [text for name, command in root.commands.items() for text in _format_sections(name, command)]
    return "\n".join([INTRODUCTION, *sections])


if __name__ == "__main__":
    PAGE.write_text(build_reference(), encoding="utf-8")
