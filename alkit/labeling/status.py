"""Where a project stands, as far as its database alone can say."""

from collections import Counter
from typing import Any

from alkit.labeling import stopping
from alkit.labeling.audit import Audit, audit_picks
from alkit.labeling.database import OUTLIER, SKIP, Database


def counts_of(db: Database, stable_from: float = stopping.THRESHOLD) -> dict[str, Any]:
    images, batch, classes = db.images(), db.last_batch(), db.get("classes")
    batches = [db.picks(number) for number in range(batch.number, 0, -1)[:2]] if batch else [[]]
    usable = [image for image in images if not image.problem]
    counts = Counter({image.digest: image.label for image in images}.values())
    answered = ([pick.label for pick in picks if pick.label not in ("", SKIP)] for picks in batches)
    recent = next(filter(None, answered), [])
    distinct = {image.digest: image.label for image in usable}
    return {
        "images": len(usable),
        "copies": len(usable) - len(distinct),
        "labeled": counts.total() - counts[""] - counts[SKIP],
        "skipped": counts[SKIP],
        "unlabeled": sum(not label for label in distinct.values()),
        "pending": sum(not pick.label for pick in batches[0]),
        "batches": batch.number if batch else 0,
        "classes": {name: counts[name] for name in [*classes, OUTLIER]},
        "recent_inlier_rate": sum(label != OUTLIER for label in recent) / len(recent) if recent else None,
        "unusable": {image.path: image.problem for image in images if image.problem},
        "accuracy": None,
        "suspects": [],
        "replaced": db.connection.execute(
            "SELECT count(*) FROM pictures WHERE label != '' AND id NOT IN (SELECT picture FROM files)"
        ).fetchone()[0],
        "audit": audit.summary() if (audit := Audit.of(db)) else None,
        "audit_pending": sum(not pick.label for pick in audit_picks(db)),
        "stopping": stopping.advice(db, stable_from, finds := finds_by_batch(db)),
        "finds": finds,
        "notes": dict(db.connection.execute("SELECT path, note FROM files WHERE note != '' ORDER BY path")),
    }


def finds_by_batch(db: Database) -> list[dict[str, int]]:
    rows = db.connection.execute(
        """SELECT batch, sum(label NOT IN ('', ?1)), sum(label NOT IN ('', ?1, ?2)) FROM picks
        JOIN pictures p ON p.id = picture GROUP BY batch ORDER BY batch""",
        [SKIP, OUTLIER],
    )
    return [dict(zip(("batch", "labeled", "inliers"), row)) for row in rows]
