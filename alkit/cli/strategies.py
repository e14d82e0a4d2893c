"""List the installed strategies, datamodules and presets."""

import argparse

from alkit.config.catalogue import summaries
from alkit.config.presets import presets
from alkit.config.registry import KINDS


def arguments() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("alkit strategies", description=__doc__)
    parser.add_argument("--check", action="store_true", help="import every plugin again, alkit's own too")
    return parser


def run(args: list[str]) -> None:
    options = arguments().parse_args(args)
    for kind, flag in zip(KINDS, ("--strategy", "--data")):
        print(f"{kind.capitalize()} ({flag} NAME; options: alkit fit {flag}.help NAME)")
        for name, about in summaries(kind, options.check).items():
            print(f"  {name:<16}", about if isinstance(about, str) else f"BROKEN: {about}".partition("\n")[0])
        print()
    print("Presets (--config NAME)")
    for name, path in presets().items():
        print(f"  {name:<22}", path.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# "))
