"""List the installed strategies, datamodules and presets."""

import argparse

from alkit.config import registry
from alkit.config.presets import presets


def run(args: list[str]) -> None:
    argparse.ArgumentParser("alkit strategies", description=__doc__).parse_args(args)
    for kind, flag in zip(registry.KINDS, ("--strategy", "--data")):
        print(f"{kind.capitalize()} ({flag} NAME; options: alkit fit {flag}.help NAME)")
        for name, plugin in sorted(registry.load_all(kind).items()):
            about = f"BROKEN: {plugin}" if isinstance(plugin, Exception) else plugin.__doc__ or ""
            print(f"  {name:<16}", about.strip().partition("\n")[0])
        print()
    print("Presets (--config NAME)")
    for name, path in presets().items():
        print(f"  {name:<22}", path.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# "))
