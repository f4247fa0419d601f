"""Set up a virtual environment in this checkout, then run a task. Needs only Python 3.14 or later.

python3 scripts/run.py demo
python3 scripts/run.py test [PYTEST ARGUMENTS]
python3 scripts/run.py lock [--upgrade]

The environment is `.venv`, or the directory in NEWSCAT_VENV.
"""

import hashlib
import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENT = ROOT / os.environ.get("NEWSCAT_VENV", ".venv")
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
LOCK_FILE = ROOT / "requirements.lock"


def run_module(*arguments: object) -> None:
    if status := subprocess.call([PYTHON, "-m", *map(str, arguments)], cwd=ROOT):
        sys.exit(status)


def install_packages(*pip_arguments: str) -> None:
    """Install at the locked versions. This needs no network if they were installed before."""
    inputs = (ROOT / "pyproject.toml").read_bytes() + LOCK_FILE.read_bytes() + repr(pip_arguments).encode()
    stamp = ENVIRONMENT / f"installed-{hashlib.sha256(inputs).hexdigest()[:16]}"
    if stamp.exists():
        return
    print(f"Installing into {ENVIRONMENT}", file=sys.stderr)
    if not PYTHON.with_stem("pip").exists():  # An interrupted set-up leaves Python without pip.
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    run_module("pip", "install", "--quiet", "--disable-pip-version-check", "--no-compile", *pip_arguments)
    stamp.touch()


def run_demo() -> None:
    install_packages("--constraint", LOCK_FILE.name, "--editable", ".")
    with tempfile.TemporaryDirectory() as directory:
        for command in ("ingest samples/feeds", "summary", "search jaguar --category science"):
            print(f"\n$ newscat {command}", flush=True)
            run_module("newscat", *command.split(), "--db", Path(directory) / "demo.db")
    print(f"\nTo go on with feeds of your own: {PYTHON.with_name('newscat')} ingest URL")


def run_tests() -> None:
    install_packages("--constraint", LOCK_FILE.name, "--editable", ".[chinese,s3]", "--group", "dev")
    run_module("pytest", "--numprocesses", "auto", "--dist", "loadfile", *sys.argv[2:])


def update_lock_file() -> None:
    install_packages("uv")
    run_module(
        *("uv", "pip", "compile", "pyproject.toml", "--all-extras", "--group", "dev", "--group", "bench"),
        *("--universal", "--python-version", "3.14", "--no-annotate", "--quiet", "--output-file", LOCK_FILE),
        *("--custom-compile-command", "python3 scripts/run.py lock", *sys.argv[2:]),
    )


if __name__ == "__main__":
    if sys.version_info < (3, 14):  # noqa: UP036
        sys.exit("newscat needs Python 3.14 or later.")
    tasks = {"demo": run_demo, "test": run_tests, "lock": update_lock_file}
    task = tasks.get(sys.argv[1] if len(sys.argv) > 1 else "")
    if task is None:
        print(__doc__, file=sys.stderr)
        sys.exit(2)
    task()
