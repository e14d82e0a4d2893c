"""Take back the last thing that changed a project: a taught file, an answer in the page, or an edit of the classes."""

import argparse

from alkit.cli.project_arguments import project_parser
from alkit.io import console


def arguments() -> argparse.ArgumentParser:
    return project_parser("undo", __doc__)


def run(args: list[str]) -> None:
    options = arguments().parse_args(args)
    from alkit.labeling.project import Project

    console.say(f"Undone: {Project(options.project).undo()}")
