"""The labeling page's server. It listens on loopback and answers only its own page."""

import io
import signal
import socket
import threading
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, Any

import uvicorn
from fastapi import Body, FastAPI, HTTPException, Path as InPath, Request, Response
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import Field

from alkit.data.images import BadImage, open_image
from alkit.errors import AlkitError
from alkit.io import console
from alkit.labeling.database import OUTLIER, SKIP
from alkit.labeling.project import Project

_LOOPBACK = {"127.0.0.1", "localhost", "[::1]"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",  # Another project may use the same port and ids tomorrow.
}
Id = Annotated[int, Field(ge=0, lt=1 << 62)]


def make_app(project: Project, budget: int) -> FastAPI:
    app = FastAPI(openapi_url=None)
    training, failure = threading.Lock(), [""]

    @app.middleware("http")
    async def own_page_only(request: Request, forward: Callable[[Request], Awaitable[Response]]) -> Response:
        # Host stops DNS rebinding, and Origin a form on another site. Any port, for SSH tunnels.
        host = request.headers.get("host", "")
        name, _, port = host.rpartition(":")
        if (name if port.isdigit() else host) not in _LOOPBACK or request.headers.get(
            "origin", f"http://{host}"
        ) != f"http://{host}":
            return JSONResponse({"detail": "This server answers only its own page."}, 403)
        response = await forward(request)
        response.headers.update(_HEADERS)
        return response

    @app.exception_handler(AlkitError)
    def refuse(request: Request, error: AlkitError) -> Response:
        return JSONResponse({"detail": str(error)}, 400)

    @app.get("/api/state")
    def state() -> dict[str, Any]:
        busy = training.locked()  # Before the batch is read, so that "not busy" never comes with the old one.
        with project.read() as db:
            batch = db.last_batch()
            return {
                "project": project.path.resolve().name,
                "classes": db.get("classes"),
                "batch": batch.number if batch else 0,
                "picks": [pick._asdict() for pick in db.picks()],
                "training": busy,
                "error": failure[0],
            }

    @app.post("/api/answers")
    def answer(images: Annotated[list[Id], Body(max_length=100_000)], label: Annotated[str, Body()]) -> dict[str, Any]:
        with project.write() as db:
            if label not in [*db.get("classes"), OUTLIER, SKIP]:
                raise AlkitError(f"Unknown class '{label}'.")
            if not all(map(db.path_of, images)):
                raise AlkitError("Unknown image. Reload the page.")
            action = db.answer(dict.fromkeys(images, label), "page")
        return {"action": action}

    @app.post("/api/undo")
    def undo(action: Annotated[Id, Body(embed=True)]) -> dict[int, str]:
        with project.write() as db:
            return db.undo(action)

    @app.post("/api/next")
    def next_batch() -> dict[str, Any]:
        def train() -> None:
            try:
                failure[0] = "" if project.query(budget, new=True) else "Every image has been answered."
            except Exception as error:
                failure[0] = str(error)
                if not isinstance(error, AlkitError | OSError):
                    raise
            finally:
                training.release()

        if training.acquire(blocking=False):
            failure[0] = ""
            threading.Thread(target=train, daemon=True).start()
        return state()

    @app.get("/image/{image}")
    def picture(image: Annotated[int, InPath(ge=0, lt=1 << 62)], large: bool = False) -> Response:
        with project.read() as db:
            path = db.path_of(image)
        side, buffer = 1600 if large else 256, io.BytesIO()
        if path is None:
            raise HTTPException(404, "No such image.")
        try:  # Encoded again, so that the browser shows any format, and just as the model sees it.
            pixels = open_image(project.locate(path), side)
        except BadImage as error:
            raise HTTPException(404, str(error)) from error
        pixels.thumbnail((side, side))
        pixels.save(buffer, "jpeg", quality=92, subsampling=0)
        return Response(buffer.getvalue(), media_type="image/jpeg")

    app.mount("/", StaticFiles(directory=Path(__file__).with_name("page"), html=True))
    return app


def serve(project: Project, budget: int, port: int, ready: Callable[[str], object]) -> None:
    """Serve until interrupted. `ready` gets the page's address."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError) as error:
        raise AlkitError(f"Cannot listen on port {port} ({error}). Choose another with --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or every answer waits 40 ms for an ACK.
    address = f"http://127.0.0.1:{listener.getsockname()[1]}/"
    console.say(f"Label at {address} (Ctrl+C stops the server; every answer is already saved).")
    ready(address)
    if threading.current_thread() is threading.main_thread():
        for name in ("SIGTERM", "SIGHUP"):  # As Ctrl+C, so that labels.csv is written.
            signal.signal(getattr(signal, name, signal.SIGTERM), signal.default_int_handler)
    try:
        uvicorn.Server(uvicorn.Config(make_app(project, budget), log_level="warning")).run([listener])
    except KeyboardInterrupt:
        pass
    finally:
        project.write_labels()
