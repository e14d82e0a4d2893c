"""A project that stays in memory while it is being labeled. Slow work runs in one thread, and answers never wait."""

import gc
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from queue import Empty, Queue
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from alkit.errors import AlkitError
from alkit.io import console
from alkit.io.files import digest, sole_writer
from alkit.labeling import copies
from alkit.labeling.catalog import Catalog
from alkit.labeling.database import Pick
from alkit.labeling.project import Project

if TYPE_CHECKING:
    from alkit.labeling.learning import Learning

T = TypeVar("T")
PREPARE_FROM = 0.7
"""The share of a batch that is answered when the next one is first prepared."""
QUIET, RESCAN = 1.0, 60.0
"""Seconds without an answer before the copies are written and a prepared batch is renewed; between scans."""
LARGE = 2_000
"""With fewer pictures, a round seldom makes enough objects to set off a full garbage collection."""


@dataclass
class Opinion:
    """What the last model makes of each picture."""

    ids: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    probs: NDArray[np.float32] = field(default_factory=lambda: np.empty((0, 1), np.float32))
    classes: list[str] = field(default_factory=list)
    stamp: str = ""


@dataclass
class _Prepared:
    learning: "Learning"
    picks: list[Pick]
    answered: int
    """How many of the batch before it had an answer when it was chosen."""


class Session:
    def __init__(self, project: Project, budget: int) -> None:
        self.project, self.budget = project, budget
        self.error, self.doing, self.opinion = "", "", Opinion()
        self.tasks: list[console.Task] = []
        self.learning: Learning | None = None
        self.suspects: list[dict[str, Any]] = []
        self.last_answer_at = 0.0
        self._jobs: Queue[tuple[str, Callable[[], object]]] = Queue()
        self._wanted: set[str] = set()
        self._prepared: _Prepared | None = None
        self._catalog: Catalog | None = None
        self._lock, self._closed = threading.RLock(), threading.Event()
        self._thread: threading.Thread | None = None
        self._scanned = self._failed_at = -RESCAN

    def start(self) -> None:
        with self._lock:
            if self._thread is None:
                with self.project.read() as db:
                    first = db.last_batch() is None
                self.ask("batch", self._next_batch) if first else self.ask("model", self._train)
                self._thread = threading.Thread(target=self._work, daemon=True)
                self._thread.start()

    def close(self) -> bool:
        """Start no more work. Returns whether some is still running."""
        self._closed.set()
        if self._thread:
            self._thread.join(0.5)
        return bool(self._thread and self._thread.is_alive())

    def catalog(self) -> Catalog:
        with self._lock, self.project.read() as db:
            self._catalog = self._catalog.catch_up(db) if self._catalog else Catalog(db)
            return self._catalog

    def wants(self, job: str) -> bool:
        return job in self._wanted

    def ask(self, job: str, work: Callable[[], object]) -> None:
        """Queue a job, unless one of its name is waiting or running."""
        with self._lock:
            if job not in self._wanted:
                self.error = ""
                self._wanted.add(job)
                self._jobs.put((job, work))

    def in_turn(self, job: str, work: Callable[[], T]) -> T:
        """Run something that may train between the other jobs, and wait for it."""
        outcome: Future[T] = Future()

        def run() -> None:
            try:
                outcome.set_result(work())
            except Exception as error:
                outcome.set_exception(error)

        self._jobs.put((job, run))
        return outcome.result()

    def next_batch(self) -> None:
        """At once if one is prepared."""
        with self._lock:
            if not (self.wants("batch") or self._take_prepared()):
                self.ask("batch", self._next_batch)

    def start_audit(self, budget: int) -> None:
        def work() -> None:
            with self._writing():
                learning = self._learning()
                learning.start_audit(budget)
            self._prepared = None
            self._note(learning)

        self.ask("audit", work)

    def retrain(self) -> None:
        self.ask("model", self._train)

    def find_suspects(self) -> None:
        def work() -> None:
            self.suspects = self._learning().assess().get("suspects", [])

        self.ask("suspects", work)

    def _work(self) -> None:
        console.watched.set(self.tasks)
        while not self._closed.is_set():
            try:
                job, work = self._jobs.get(timeout=0.2)
            except Empty:
                job, work = "", self._when_idle
            self.doing = job
            try:
                work()
            except Exception as error:
                self._failed_at = time.monotonic()
                self.error = (
                    str(error) if isinstance(error, AlkitError | OSError) else f"{type(error).__name__}: {error}"
                )
                console.warn(self.error)
            finally:
                self.doing = ""
                self._wanted.discard(job)

    def _when_idle(self) -> None:
        now = time.monotonic()
        if now - self._failed_at < 10:
            return
        quiet = now - self.last_answer_at > QUIET
        with self.project.read() as db:
            lagging, picks = copies.copies_lag(db), db.picks()
        if lagging and quiet:
            self.project.write_labels()
        answered = sum(bool(pick.label) for pick in picks)
        prepared = self._prepared if self._is_usable(self._prepared) else None
        # First in good time, and then again with the batch's last answers.
        outdated = (
            prepared and prepared.answered != answered and (answered == len(picks) or (quiet and answered % 10 == 0))
        )
        if picks and answered >= PREPARE_FROM * len(picks) and (outdated or not prepared):
            self.doing = "preparing"
            with suppress(AlkitError):  # Another process may be training. Asking for the batch will say what is wrong.
                self._prepare({pick.id for pick in picks}, answered)
            self._failed_at = self._failed_at if self._is_usable(self._prepared) else time.monotonic()
        elif quiet and now - self._scanned > RESCAN:
            self._scan()

    def _scan(self) -> None:
        self._scanned = time.monotonic()
        self.project.scan()
        self.catalog()

    def _writing(self) -> Any:
        return sole_writer(self.project.path, "Wait until it has finished training.")

    def _learning(self, reserved: set[int] | None = None) -> "Learning":
        from alkit.labeling.learning import Learning

        if not gc.get_freeze_count():
            gc.freeze()  # Or each full collection walks through all of torch's objects, while answers wait.
        if time.monotonic() - self._scanned > RESCAN:
            self._scan()
        space = self.learning.space if self.learning else None
        return Learning(self.project.database, self.project.locate, space, reserved or ())

    def _prepare(self, reserved: set[int], answered: int) -> None:
        with self._writing():
            learning = self._learning(reserved)
            picks = learning.propose(self.budget)
        self._prepared = _Prepared(learning, picks, answered)
        self._note(learning)

    def _is_usable(self, prepared: _Prepared | None) -> bool:
        with self.project.read() as db:
            last, context = db.last_batch(), digest(db.get("classes"), db.get("config"))
        number = last.number + 1 if last else 1
        return prepared is not None and (prepared.learning.index, prepared.learning.context) == (number, context)

    def _take_prepared(self) -> bool:
        with self._lock:
            prepared = self._prepared
            if prepared is None or not self._is_usable(prepared):
                return False
            with self.project.read() as db:
                picks = [pick for pick in prepared.picks if not db.label_of(pick.id) and db.path_of(pick.id)]
            if picks:
                prepared.learning.commit(picks)
            self._prepared = None
            return bool(picks)

    def _next_batch(self) -> None:
        if not self._take_prepared():
            self._prepare(set(), 0)
            if not self._take_prepared():
                raise AlkitError("Every image has been answered.")

    def _train(self) -> None:
        """For browsing and searching. It stores nothing."""
        learning = self._learning()
        learning.round, learning.predictor = learning.fit()
        self._note(learning)

    def _note(self, learning: "Learning") -> None:
        import torch

        new_space = self.learning is None or self.learning.space is not learning.space
        self.learning = learning
        if new_space and len(learning.images) > LARGE:
            # Freeze the pictures too, once those of an earlier space have been freed.
            gc.unfreeze()
            gc.collect()
            gc.freeze()
        if learning.predictor is not None and learning.round is not None:
            probs = learning.probabilities(learning.round, torch.arange(len(learning.images))).numpy()
            self.opinion = Opinion(learning.ids, probs, learning.classes, learning.fingerprint)
