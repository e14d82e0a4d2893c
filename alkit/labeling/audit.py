"""A project's audit: a random sample of its unlabeled pictures, whose answers say how good one model is."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alkit.errors import AlkitError
from alkit.io.files import atomic, digest, file_digest
from alkit.labeling import audit_design, intervals
from alkit.labeling.database import SKIP, Database, Image, Pick, connect


def start_audit(database: Path, pictures: list[Image], probs: NDArray[Any], budget: int) -> None:
    """Draw an audit of the project's model.pt, which gave these probabilities [N, K + 1] to the unlabeled pictures."""
    if not pictures:
        raise AlkitError("Every image has been answered, so there is nothing left to audit.")
    model = database.with_name("model.pt")
    with connect(database, write=True) as db:
        record, number = db.get("model"), (db.last_audit() or {"number": 0})["number"] + 1
        design, rows, strata = audit_design.draw(probs, budget, int(digest(record["file"], number), 16))
        if len(rows) > budget:
            raise AlkitError(f"This audit needs a budget of at least {len(rows)}: one image for each kind of decision.")
        if file_digest(model) != record["file"]:
            raise AlkitError("The model changed while the audit was drawn. Try again.")
        with atomic(model_of(database.parent, number)) as file:
            file.write(model.read_bytes())
        last_batch = db.last_batch()
        design |= {
            "classes": db.get("classes"),
            "inputs": {name: record[name] for name in ("labels", "options")},
            "model": {
                "id": record["file"][:12],
                "labels": db.labeled_count(),
                "batch": last_batch.number if last_batch else 0,
            },
            "action": db.last_action(),
        }
        db.connection.execute("INSERT INTO audits VALUES (?, ?)", [number, json.dumps(design)])
        items = [
            (number, pictures[r].id, pictures[r].path, h, json.dumps(probs[r].tolist()))
            for r, h in zip(rows, strata.tolist())
        ]
        db.connection.executemany("INSERT INTO audit_items VALUES (?, ?, ?, ?, ?)", items)


def model_of(project: Path, number: int) -> Path:
    return project / "audits" / f"{int(number)}.pt"


def audit_picks(db: Database) -> list[Pick]:
    """The last audit's pictures that still have a file. They come without a suggestion."""
    rows = db.connection.execute(
        """SELECT p.id, (SELECT min(path) FROM files WHERE picture = p.id AND problem = ''), label
        FROM audit_items a JOIN pictures p ON p.id = a.picture
        WHERE audit = (SELECT max(id) FROM audits) ORDER BY a.rowid"""
    )
    return [Pick(picture, path, "", None, label) for picture, path, label in rows if path]


class Audit:
    """The last audit, with its answers as they are now."""

    def __init__(self, db: Database, design: dict[str, Any]) -> None:
        self.design, self.classes = design, db.get("classes")
        rows = db.connection.execute(
            "SELECT stratum, scores, label FROM audit_items a JOIN pictures p ON p.id = a.picture WHERE audit = ?",
            [design["number"]],
        ).fetchall()
        self.drawn, rows = len(rows), [row for row in rows if row[2]]
        self.labels = np.array([row[2] for row in rows], object)
        self.probs = np.array([json.loads(row[1]) for row in rows]).reshape(len(rows), len(design["classes"]) + 1)
        self.sample = intervals.Sample(
            np.array([row[0] for row in rows], np.int64), np.array(design["sizes"]), self.labels == SKIP
        )
        self.names = _names_now(db, design)
        """What each class of the judged model is called today; None if it was removed."""
        self.known = dict(
            db.connection.execute(  # The pictures that had a label at the draw, and so are in no stratum.
                """SELECT p.label, count(*) FROM pictures p
                WHERE EXISTS (SELECT 1 FROM files WHERE picture = p.id AND problem = '')
                AND (SELECT label FROM answers WHERE picture = p.id AND action <= ? ORDER BY id DESC LIMIT 1) != ''
                AND p.label != '' GROUP BY p.label""",
                [design["action"]],
            )
        )
        same_file = db.get("model")["file"].startswith(design["model"]["id"])
        self.is_current = same_file and db.model_inputs(db.images()) == design["inputs"]

    @classmethod
    def of(cls, db: Database) -> "Audit | None":
        """None until one has an answer."""
        design = db.last_audit()
        return audit if design and len((audit := cls(db, design)).labels) else None

    def summary(self) -> dict[str, Any]:
        classes, total = {}, sum(self.design["sizes"])
        for name in self.classes:
            given = [column for column, now in enumerate(self.names) if now == name]
            figures = audit_design.estimates(self.design, self.sample, self.labels == name, given)
            share, known, seen = figures.pop("share"), self.known.get(name, 0), int((self.labels == name).sum())
            count = {key: None if value is None else known + max(seen, total * value) for key, value in share.items()}
            classes[name] = figures | {"count": count}
        return {
            "number": self.design["number"],
            "model": self.design["model"] | {"current": self.is_current},
            "images": total,
            "drawn": self.drawn,
            "answered": len(self.labels),
            "classes": classes,
        }

    def thresholds(self, measure: str, target: float) -> list[float | None]:
        """For each class of the judged model, the least probability that reaches a precision or a recall."""
        found, likeliest = [], self.probs[:, :-1].argmax(1)
        lowest, highest = (np.array(self.design[end]) for end in ("lowest", "highest"))
        for column, name in enumerate(self.names):
            scores, members = np.where(likeliest == column, self.probs[:, column], 0), self.labels == name
            candidates = self.design["candidates"][column]
            if measure == "precision":
                candidates = [candidate for candidate in candidates if candidate >= 0.5]  # Lower ones rarely can pass.
                found.append(
                    intervals.precision_threshold(self.sample, scores, members, highest[:, column], candidates, target)
                )
            else:
                bounds = lowest[:, column], highest[:, column]
                found.append(intervals.recall_threshold(self.sample, scores, members, bounds, candidates, target))
        return found


def _names_now(db: Database, design: dict[str, Any]) -> list[str | None]:
    """Follow the edits since the draw. A name may have been given to another class meanwhile."""
    rows = db.connection.execute(
        "SELECT id, kind, details FROM actions WHERE id > ? AND details IS NOT NULL", [design["action"]]
    )
    edits = {}
    for action, kind, text in rows:
        details = json.loads(text)
        if kind == "classes" and details["old"] is not None:
            edits[action] = details["old"], details["new"] or None
        elif details.get("classes") and not edits.pop(details["undoes"], None):
            [text] = db.connection.execute("SELECT details FROM actions WHERE id = ?", [details["undoes"]]).fetchone()
            if (undone := json.loads(text))["old"] and undone["new"] not in undone["before"]["classes"]:
                edits[action] = undone["new"], undone["old"]  # A rename from before the draw.
    names: list[str | None] = list(design["classes"])
    for old, new in edits.values():
        names = [new if name == old else name for name in names]
    return names
