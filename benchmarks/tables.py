"""`classify --input`, `evaluate` and `audit` on each table format, as whole processes."""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks.measuring import NEWS, NEWSCAT, call_in_subprocess, markdown_table, run_process


def write_sample(row_count: int, path: Path) -> None:
    import pyarrow.csv
    import pyarrow.parquet as pq
    import xlsxwriter

    table = pq.read_table(NEWS, columns=["title", "text", "category"]).slice(0, row_count)
    match path.suffix:
        case ".parquet":
            pq.write_table(table, path, row_group_size=50_000)
        case ".csv":
            pyarrow.csv.write_csv(table, path)
        case ".jsonl":
            with path.open("w", encoding="utf-8") as file:
                file.writelines(f"{json.dumps(row, ensure_ascii=False)}\n" for row in table.to_pylist())
        case _:
            with xlsxwriter.Workbook(path, {"strings_to_formulas": False, "strings_to_urls": False}) as book:
                sheet = book.add_worksheet()
                for index, name in enumerate(table.column_names):
                    sheet.write_column(0, index, [name, *table[name].to_pylist()])


def main(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--sizes", type=int, nargs="+", default=[40_000, 400_000], help="xlsx takes a quarter"
    )
    sizes, lines = parser.parse_args().sizes, []
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)

        def measure_command(name: str, extension: str, *command: object) -> None:
            for row_count in [size // 4 for size in sizes] if extension == "xlsx" else sizes:
                table = directory / f"{row_count}.{extension}"
                if not table.exists():
                    call_in_subprocess(write_sample, row_count, table)
                seconds, peak, _ = run_process(*NEWSCAT, *command, table)
                file_size = f"{table.stat().st_size / 1e6:.0f} MB"
                lines.append((name, f"{row_count:,}", file_size, f"{seconds:.1f} s", f"{peak / 1e6:.0f} MB"))

        run_process(*NEWSCAT, "classify", "A first run compiles the kernels")
        for extension in ("parquet", "csv", "jsonl", "xlsx"):
            measure_command(
                f"classify, {extension} to {extension}",
                extension,
                "classify",
                "-o",
                directory / f"out.{extension}",
                "-i",
            )
        measure_command(
            "classify --explain", "xlsx", "classify", "--explain", "-o", directory / "out.csv", "-i"
        )
        measure_command("evaluate --model bundled", "parquet", "evaluate", "--model", "bundled")
        measure_command("evaluate --split 0.7", "parquet", "evaluate", "--split", "0.7")
        measure_command("audit", "parquet", "audit")
    print(markdown_table(("command", "rows", "file", "time", "peak memory"), lines))
