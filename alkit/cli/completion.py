"""Print a script that completes alkit's commands, options, plugins and presets in a shell.

For bash: alkit completion bash > ~/.local/share/bash-completion/completions/alkit
"""

import argparse
from importlib import import_module
from typing import Any

import shtab

from alkit.cli import COMMANDS

_TAKE_FIT_OPTIONS = {"fit", "pretrain", "propose", "compare", "retrain", "reproduce"}
_TAKE_MODEL_OPTIONS = {"init", "update", "recover"}


def arguments() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("alkit completion", description=__doc__)
    parser.add_argument("shell", choices=shtab.SUPPORTED_SHELLS, help="the shell")
    return parser


def run(args: list[str]) -> None:
    shell = arguments().parse_args(args).shell
    top, fit = argparse.ArgumentParser("alkit"), _fit_options()
    commands = top.add_subparsers()
    for name, purpose in (item for group in COMMANDS.values() for item in group.items()):
        own = getattr(import_module(f"alkit.cli.{name}"), "arguments", argparse.ArgumentParser)()
        parser = commands.add_parser(name, help=purpose, parents=[own], add_help=False)
        if name == "fit":
            parser.add_argument("--restart", action="store_true")
        for flag, choices in fit.items():
            of_model = name in _TAKE_MODEL_OPTIONS and not flag.startswith(("data", "rounds", "budget", "out"))
            if (name in _TAKE_FIT_OPTIONS or of_model) and f"--{flag}" not in parser._option_string_actions:
                parser.add_argument(f"--{flag}", choices=choices)
        for action in parser._actions:
            if action.nargs != 0 and not action.choices:
                vars(action)["complete"] = shtab.FILE
    print(shtab.complete(top, shell))


def _fit_options() -> dict[str, Any]:
    """Each flag of `alkit fit` and of the installed plugins, with its values where those are few."""
    from alkit.cli.experiment_cli import run_options
    from alkit.config import registry
    from alkit.config.options import ModelOptions
    from alkit.config.presets import presets
    from alkit.config.values import option_types, words_for

    types = run_options() | dict(option_types("model", ModelOptions))
    names = {"config": list(presets())}
    for kind, flag in zip(registry.KINDS, ("strategy", "data")):
        plugins = {name: plugin for name, plugin in registry.load_all(kind).items() if isinstance(plugin, type)}
        names |= dict.fromkeys((flag, f"{flag}.help"), sorted(plugins))
        types |= {option: hint for plugin in plugins.values() for option, hint in option_types(flag, plugin)}
    return {flag: words_for(hint) or None for flag, hint in types.items()} | names
