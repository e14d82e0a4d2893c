"""Compare run folders: a table here, report.csv and rounds.csv, and a report with its curves in each format."""

import argparse
from pathlib import Path
from typing import Any

from alkit.cli.project_arguments import add_overwrite


def add_report_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--baseline", help="the strategy that the others are paired with (default: random)")
    parser.add_argument("--metric", default="accuracy", help="a column of metrics.csv (default: accuracy)")
    parser.add_argument("--minimize", action="store_true", help="less of the metric is better")
    parser.add_argument("--target", type=float, help="also count the labels that it takes to reach this value")
    parser.add_argument(
        "--format",
        action="append",
        choices=("html", "latex", "markdown"),
        help="with curves as PNG, PDF or SVG; repeatable (default: html)",
    )
    add_overwrite(parser)


def report_options(options: argparse.Namespace) -> dict[str, Any]:
    plain = {name: getattr(options, name) for name in ("baseline", "metric", "minimize", "target", "overwrite")}
    return plain | {"formats": list(dict.fromkeys(options.format or ["html"]))}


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
    parser.add_argument("--rounds", type=int, help="the last round to report (default: the last of all finished runs)")
    add_report_options(parser)
    return parser


def run(args: list[str]) -> None:
    options = arguments().parse_args(args)
    from alkit.errors import at_least
    from alkit.reporting.report import write_report

    at_least(0, rounds=options.rounds)
    output = options.output or (options.runs[0] if len(options.runs) == 1 else Path("report"))
    write_report(options.runs, output, rounds=options.rounds, **report_options(options))
