"""What the project commands' parsers share."""

import argparse
from pathlib import Path

FIT_OPTIONS = "It also takes --strategy, --model.*, --trainer.*, --filter and --seed, as in `alkit fit --help`."


def project_parser(
    command: str, description: str, or_run: bool = False, epilog: str | None = None
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"alkit {command}", description=description, epilog=epilog, allow_abbrev=False)
    parser.add_argument("project", type=Path, help="a project or a run folder" if or_run else "the project's folder")
    return parser


def class_names(text: str) -> list[str]:
    return [name.strip() for name in text.strip("[]").split(",") if name.strip()]


def is_project(path: Path) -> bool:
    return (path / "project.db").exists()
