"""Compare run folders: a table here, and report.html, report.csv, rounds.csv and curves.png."""

import argparse
from pathlib import Path

from alkit.cli.project_arguments import add_overwrite


def arguments() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("alkit report", description=__doc__)
    parser.add_argument(
        "runs",
        nargs="*",
        type=Path,
        default=[Path("runs")],
        help="run folders, or folders that hold them (default: runs)",
    )
    parser.add_argument(
        "--output", "--out", type=Path, help="the folder to write to (default: the one given, or else ./report)"
    )
    parser.add_argument("--baseline", help="the strategy that the others are paired with (default: random)")
    add_overwrite(parser)
    return parser


def run(args: list[str]) -> None:
    options = arguments().parse_args(args)
    from alkit.reporting.report import write_report

    write_report(
        options.runs,
        options.output or (options.runs[0] if len(options.runs) == 1 else Path("report")),
        options.baseline,
        options.overwrite,
    )
