"""Adding, renaming, describing, merging and removing classes. Each edit is one action, which can be undone."""

import json
from typing import Any

from alkit.errors import AlkitError, suggestion
from alkit.labeling.class_names import fold, tidy, with_classes
from alkit.labeling.database import OUTLIER, SKIP, UNANSWERED, Database

MAX_DESCRIPTION = 1000
_SETTINGS = ("classes", "descriptions", "former_classes")


class ClassEditor:
    """Works within a write transaction. Each method returns its action."""

    def __init__(self, db: Database, author: str | None = None) -> None:
        self.db, self.author, self._before = db, author, _settings(db)
        self.classes: list[str] = list(self._before["classes"])
        self.descriptions: dict[str, str] = dict(self._before["descriptions"] or {})
        self.former: dict[str, str | None] = dict(self._before["former_classes"] or {})

    def add(self, name: str) -> int:
        """Images of it that were answered 'outlier' stay so until they are corrected."""
        name = self._new(name)
        self.classes = with_classes(self.classes, [name])
        return self._commit(f"add class {name}")

    def describe(self, name: str, text: str) -> int:
        """Say what its pictures show. The text model then looks for that, not for the name."""
        name, text = self._known(name), " ".join(text.split())
        if len(text) > MAX_DESCRIPTION:
            raise AlkitError(f"A description may have at most {MAX_DESCRIPTION:,} characters.")
        self.descriptions = {key: value for key, value in (self.descriptions | {name: text}).items() if value}
        return self._commit(f"describe class {name}")

    def rename(self, old: str, new: str) -> int:
        """Files that use the old name are still understood."""
        old = self._known(old)
        new = self._new(new, instead_of=old)
        self.classes[self.classes.index(old)] = new
        if old in self.descriptions:
            self.descriptions[new] = self.descriptions.pop(old)
        return self._commit(f"rename class {old} to {new}", old, new)

    def merge(self, source: str, into: str) -> int:
        """Give all labels of one class to another, or to 'outlier'."""
        source, into = self._known(source), OUTLIER if fold(into) == OUTLIER else self._known(into)
        if source == into:
            raise AlkitError("A class cannot be merged into itself.")
        self._drop(source)
        return self._commit(f"merge class {source} into {into}", source, into)

    def remove(self, name: str, as_outliers: bool = False) -> int:
        """Its images return to the pool, unless they are to be outliers."""
        if as_outliers:
            return self.merge(name, OUTLIER)
        self._drop(name := self._known(name))
        return self._commit(f"remove class {name}", name, UNANSWERED)

    def _known(self, name: str) -> str:
        found = [known for known in self.classes if known == name] or [c for c in self.classes if fold(c) == fold(name)]
        if len(found) != 1:
            raise AlkitError(f"Unknown class '{name}'. {suggestion(name, self.classes)}")
        return found[0]

    def _new(self, name: str, instead_of: str | None = None) -> str:
        if fold(name) in ("", OUTLIER, SKIP):
            raise AlkitError(f"'{name}' cannot be the name of a class.")
        if taken := [
            known for known in self.classes if fold(known) == fold(name) and (known != instead_of or known == name)
        ]:
            raise AlkitError(f"There is already a class '{taken[0]}'.{' Merge the two instead.' * bool(instead_of)}")
        self.former = {old: new for old, new in self.former.items() if fold(old) != fold(name)}
        return tidy(name)

    def _drop(self, name: str) -> None:
        if self.classes == [name]:
            raise AlkitError("A project needs at least one class. Add another first.")
        self.classes.remove(name)
        self.descriptions.pop(name, None)

    def _commit(self, what: str, old: str | None = None, new: str = UNANSWERED) -> int:
        db, execute, suggested = self.db, self.db.connection.execute, []
        if old is not None:
            self.former = {name: (new or None) if now == old else now for name, now in self.former.items()}
            self.former[old] = new or None
            suggested = [row for [row] in execute("SELECT rowid FROM picks WHERE suggestion = ?", [old])]
            execute("UPDATE picks SET suggestion = ? WHERE suggestion = ?", [new, old])
        db.set(classes=self.classes, descriptions=self.descriptions, former_classes=self.former)
        details = {"before": self._before, "after": _settings(db), "old": old, "new": new, "suggested": suggested}
        self._before = _settings(db)
        action = db.begin_action(what, self.author, "classes", details)
        if old is not None:
            db.record(
                action,
                {picture: new for [picture] in execute("SELECT id FROM pictures WHERE label = ?", [old]).fetchall()},
            )
        return action


def _settings(db: Database) -> dict[str, Any]:
    return {name: db.get(name) or None for name in _SETTINGS}


def undo(db: Database, action: int, author: str | None = None) -> dict[int, str]:
    """Take back any action: answers, or an edit of the classes. Returns the labels that were put back."""
    execute = db.connection.execute
    row = execute("SELECT kind, source, details FROM actions WHERE id = ?", [action]).fetchone()
    if row is None or row[0] != "classes":
        allowed = {*db.get("classes"), OUTLIER, SKIP, UNANSWERED}
        for [label] in execute(
            "SELECT DISTINCT previous FROM answers a JOIN pictures p ON p.answer = a.id WHERE action = ?", [action]
        ):
            if label not in allowed:
                raise AlkitError(f"That would bring back the class '{label}', which has been changed. Undo that first.")
        return db.undo(action, author)
    details = json.loads(row[2])
    if _settings(db) != details["after"]:
        raise AlkitError(f"The classes have changed since '{row[1]}'. Undo the later edits first.")
    restored = db.undo(action, author)
    undoing = db.begin_action(f"undo {row[1]}", author, "undo", {"undoes": action, "classes": True})
    for name in set(details["after"]["classes"]) - set(details["before"]["classes"]):
        later = [picture for [picture] in execute("SELECT id FROM pictures WHERE label = ?", [name])]
        if later and details["old"] is None:
            raise AlkitError(f"'{name}' has {len(later):,} label(s) by now. Remove the class instead.")
        db.record(undoing, dict.fromkeys(later, details["old"]))  # Answered under the new name.
        restored |= dict.fromkeys(later, details["old"])
        execute("UPDATE picks SET suggestion = ? WHERE suggestion = ?", [details["old"] or "", name])
    db.connection.executemany(
        "UPDATE picks SET suggestion = ? WHERE rowid = ?", [(details["old"], n) for n in details["suggested"]]
    )
    db.set(**details["before"])
    return restored


def last_undoable(db: Database, kind: str | None = None) -> int | None:
    """The latest action that has not been undone."""
    row = db.connection.execute(
        """SELECT max(id) FROM actions WHERE kind != 'undo' AND kind = coalesce(?, kind) AND id NOT IN
        (SELECT json_extract(details, '$.undoes') FROM actions WHERE kind = 'undo' AND details IS NOT NULL)""",
        [kind],
    )
    return row.fetchone()[0]
