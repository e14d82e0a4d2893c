"""Every installed plugin of the group alkit.strategies, under its short name."""

from alkit.config.registry import alias


def __getattr__(name: str) -> type:
    if name.startswith("_"):
        raise AttributeError(name)
    return alias("strategies", name)
