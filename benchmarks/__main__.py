"""Run one benchmark, or list them all. `python -m benchmarks NAME --help` shows its options."""

import argparse
import ast
import os
import sys
from importlib import import_module
from pathlib import Path

from benchmarks.measuring import ROOT

NAMES = (
    *("news", "verdicts", "languages", "sets", "bootstrap", "few_labels", "review", "scale"),
    *("ingest", "crashes", "search", "events", "upkeep", "commands", "web", "tables", "shapes", "calls"),
    *("monitoring", "push"),
)


def read_summary(name: str) -> str:
    """Return the first docstring line of benchmark `name`, without importing its dependencies."""
    source = Path(__file__).with_name(f"{name}.py").read_text(encoding="utf-8")
    return (ast.get_docstring(ast.parse(source)) or "").partition("\n")[0]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "--checkout", type=Path, default=ROOT, help="measure the newscat package in this directory"
    )
    parser.add_argument("name", nargs="?", choices=NAMES, metavar="NAME")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, metavar="OPTIONS")
    options = parser.parse_args()
    if options.name is None:
        print("\n".join(f"{name:<12}{read_summary(name)}" for name in NAMES))
        return
    checkout = options.checkout.resolve()
    if not (checkout / "newscat" / "__init__.py").is_file():
        parser.error(f"--checkout {checkout} contains no newscat package")
    # Subprocesses must import the same package, whatever their working directory.
    sys.path.insert(0, str(checkout))
    os.environ.update(PYTHONPATH=f"{checkout}{os.pathsep}{ROOT}", PYTHONSAFEPATH="1")
    module = import_module(f"benchmarks.{options.name}")
    sys.argv[1:] = options.arguments
    module.main(argparse.ArgumentParser(prog=f"{parser.prog} {options.name}", description=module.__doc__))


if __name__ == "__main__":
    main()
