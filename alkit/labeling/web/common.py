"""What the screens' routers share."""

from collections.abc import Awaitable, Callable
from functools import partial, wraps
from typing import Annotated, Any, NamedTuple, TypeVar
from urllib.parse import unquote

from anyio import to_thread
from fastapi import Depends, Header, HTTPException, Path, Request
from pydantic import Field

from alkit.labeling.answers.recording import default_author
from alkit.labeling.web.session import Session

Id = Annotated[int, Field(ge=0, lt=1 << 62)]
IdInPath = Annotated[int, Path(ge=0, lt=1 << 62)]
T = TypeVar("T")


def slow(route: Callable[..., T]) -> Callable[..., Awaitable[T]]:
    """A route that may take minutes, and stores no answer. A server that stops waits for any other, but not for it."""

    @wraps(route)
    async def run(**arguments: Any) -> T:
        return await to_thread.run_sync(partial(route, **arguments), abandon_on_cancel=True)

    return run


def _session(request: Request, x_project: Annotated[str | None, Header()] = None) -> Session:
    """The server's session, unless the page that asks was loaded from another database."""
    session: Session = request.app.state.session
    with session.project.read() as db:
        if x_project not in (None, session.identity(db)):
            raise HTTPException(410, "This address now serves another project, or a recovered one. Reload the page.")
    return session


class Person(NamedTuple):
    """Who sent a request. Without login, everyone is the owner and chooses their own name."""

    name: str
    is_owner: bool
    login: bool


def _person(request: Request, x_author: Annotated[str, Header(max_length=600)] = "") -> Person:
    if request.app.state.login:
        return request.state.person
    return Person(" ".join(unquote(x_author).split())[:60] or default_author(), is_owner=True, login=False)


Asker = Annotated[Person, Depends(_person)]


def _author(person: Asker) -> str:
    return person.name


InSession = Annotated[Session, Depends(_session)]
Author = Annotated[str, Depends(_author)]
