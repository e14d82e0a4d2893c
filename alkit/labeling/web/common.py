"""What the screens' routers share."""

from collections.abc import Iterable
from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import Depends, Header, Request
from pydantic import Field

from alkit.labeling.database import Database
from alkit.labeling.session import Session

Id = Annotated[int, Field(ge=0, lt=1 << 62)]


class Conflict(Exception):
    """The page acted on something that has changed since it looked."""


def _session(request: Request) -> Session:
    request.app.state.session.start()
    return request.app.state.session


def _author(x_author: Annotated[str, Header(max_length=600)] = "") -> str | None:
    return " ".join(unquote(x_author).split())[:60] or None


InSession = Annotated[Session, Depends(_session)]
Author = Annotated[str | None, Depends(_author)]


def versions(db: Database, pictures: Iterable[int]) -> dict[int, tuple[str, int]]:
    """Each picture's label, and the answer that gave it. An answer says which of these its author saw."""
    query = "SELECT label, answer FROM pictures WHERE id = ?"
    return {picture: row for picture in pictures if (row := db.connection.execute(query, [picture]).fetchone())}


def with_versions(db: Database, cards: list[dict[str, Any]]) -> list[dict[str, Any]]:
    known = versions(db, (card["id"] for card in cards))
    return [card | {"label": known[card["id"]][0], "version": known[card["id"]][1]} for card in cards]
