"""Let stored projects, runs and models use code that is not installed. Read it first: it will run as you."""

import argparse
from pathlib import Path

from alkit.cli.project_arguments import is_project
from alkit.config.trust import trust
from alkit.io import console


def arguments() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("alkit trust", description=__doc__)
    parser.add_argument(
        "paths", nargs="+", type=Path, help="Python files or packages; a project, for its Trainer options"
    )
    return parser


def run(args: list[str]) -> None:
    for path in arguments().parse_args(args).paths:
        if is_project(path):
            from alkit.labeling.project import Project

            Project(path).trust()
        else:
            trust(path)
        console.say(f"Allowed: {path}")
