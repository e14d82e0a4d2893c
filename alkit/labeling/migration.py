"""From format 1, in which a label belonged to a path, to format 2."""

import json
import sqlite3
from datetime import datetime
from pathlib import Path

from alkit.io.files import digest, file_digest
from alkit.labeling.schema import create_tables

BACKUP = "backup.format1.db"
_OLD_TABLES = ("settings", "images", "actions", "answers", "batches", "picks")


def migrate(connection: sqlite3.Connection, project: Path) -> None:
    """Within the caller's transaction. Byte-identical files shared a label already, and become one picture."""
    old = {name: connection.execute(f"SELECT * FROM {name} ORDER BY rowid").fetchall() for name in _OLD_TABLES}
    for name in _OLD_TABLES:
        connection.execute(f"DROP TABLE {name}")
    create_tables(connection)

    def insert(table: str, rows: list[tuple[object, ...]]) -> None:
        if rows:
            connection.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)

    images = {image: (path, stamp, content, problem) for image, path, stamp, content, problem in old["images"]}
    # Training knew each content by its first usable path, and a strategy's state may still name that.
    pictures: dict[str, tuple[int, str]] = {}
    for image in sorted(images, key=lambda image: (bool(images[image][3]), images[image][0])):
        pictures.setdefault(images[image][2], (image, images[image][0]))
    picture_of = {image: pictures[content][0] for image, (_, _, content, _) in images.items()}

    latest: dict[int, tuple[str, int]] = {}
    answers: list[tuple[object, ...]] = []
    for number, action, image, label, previous in old["answers"]:
        replaced = latest.get(picture_of[image], ("", 0))[1]
        answers.append((number, action, picture_of[image], images[image][0], label, previous, replaced))
        latest[picture_of[image]] = label, number

    insert("settings", old["settings"])
    insert("pictures", [(i, content, "", key, *latest.get(i, ("", 0))) for content, (i, key) in pictures.items()])
    insert("files", [(row[0], picture_of[image], *row[1:], "", "") for image, row in images.items()])
    insert(
        "actions",
        [
            (action, source, time, datetime.fromisoformat(time).timestamp(), "", _kind(source), None)
            for action, source, time in old["actions"]
        ],
    )
    insert("answers", answers)
    insert("batches", [(*batch, len(old["actions"])) for batch in old["batches"]])
    insert("picks", [(batch, picture_of[i], images[i][0], *rest) for batch, i, *rest in old["picks"]])

    settings = {name: json.loads(value) for name, value in old["settings"]}
    usable = sorted((path, content, picture_of[i]) for i, (path, _, content, problem) in images.items() if not problem)
    labels = [(content, latest.get(picture, ("",))[0]) for _, content, picture in usable]
    model = project / "model.pt"
    if settings.get("trained_on") == digest(settings["classes"], settings["config"], labels) and model.is_file():
        record = {"file": file_digest(model), "labels": digest(sorted(set(labels))), "made_from": {}}
        record["options"] = digest(settings["classes"], settings["config"])
        insert("settings", [("model", json.dumps(record))])


def _kind(source: str) -> str:
    return "undo" if source == "undo" else "answer"
