"""Errors that a user can put right."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType

__all__ = ["AlkitError", "at_least", "import_extra", "listing", "suggestion"]


class AlkitError(ValueError):
    """Names a cause and a remedy. The command line prints it without a traceback and exits with 2."""


def listing(items: Sequence[object], most: int = 8, separator: str = ", ") -> str:
    """The first few items, and how many were left out."""
    text = separator.join(str(item) for item in items[:most])
    return text if len(items) <= most else f"{text}{separator}and {len(items) - most:,} more"


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    names = sorted(known)
    if nearest := get_close_matches(name, names, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {listing(names, 25)}."


def at_least(minimum: float, **options: float | None) -> None:
    """Refuse any option that is set and below the minimum."""
    for name, value in options.items():
        if value is not None and not value >= minimum:
            raise AlkitError(f"{name} must be at least {minimum}, got {value}.")


def refuse_newer(what: object, found: int, known: int) -> None:
    """Refuse a file whose format a later alkit introduced."""
    if found > known:
        raise AlkitError(f"{what} has format {found}, but this alkit reads formats up to {known}. Upgrade alkit.")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise AlkitError(
            f"This needs the package '{error.name}', which comes with alkit's '{extra}' extra. "
            f"In alkit's source folder, run: pip install '.[{extra}]'"
        ) from error
