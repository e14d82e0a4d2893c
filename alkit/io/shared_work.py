"""Accounting for cached work that runs share, so that its time is not billed to whichever run came first."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from alkit.io.files import write_text


@dataclass
class Ledger:
    spent: float = 0.0
    """Seconds of building, waiting for and loading shared work."""
    costs: dict[Path, float] = field(default_factory=dict)
    """What each cache entry that the run has used took to build, whoever built it."""


ledger: ContextVar[Ledger | None] = ContextVar("ledger", default=None)


def own_clock() -> float:
    """As `time.perf_counter`, but it stands still during shared work."""
    return time.perf_counter() - (ledger.get() or Ledger()).spent


@contextmanager
def shared_work(entry: Path) -> Iterator[Callable[[], AbstractContextManager[None]]]:
    """Around all use of a cache entry. It yields a second context, for the part that builds the entry."""
    record, book = entry.with_suffix(".seconds"), ledger.get() or Ledger()

    @contextmanager
    def building() -> Iterator[None]:
        began = time.perf_counter()
        yield
        write_text(record, f"{time.perf_counter() - began:.3f}")

    start = time.perf_counter()
    yield building
    book.spent += time.perf_counter() - start
    with suppress(FileNotFoundError, ValueError):  # The first release kept no times.
        book.costs[entry] = float(record.read_text())
