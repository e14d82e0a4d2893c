"""The labeling page's server. It listens on loopback and answers only its own page."""

import signal
import socket
import sys
import threading
from collections.abc import Awaitable, Callable
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

from alkit.errors import AlkitError
from alkit.io import console
from alkit.io.files import digest
from alkit.labeling.project import Project
from alkit.labeling.session import Session
from alkit.labeling.web import browse, classes, label, progress
from alkit.labeling.web.claims import Claims
from alkit.labeling.web.common import Conflict, Id as Id

_LOOPBACK = {"127.0.0.1", "localhost", "[::1]"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",  # Another project may use the same port and ids tomorrow.
}


def make_app(project: Project, budget: int) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.state.session, app.state.claims = Session(project, budget), {"label": Claims(), "audit": Claims()}
    # Picture ids mean something only in this very database: a copy, a recovery or another project has others.
    app.state.identity = digest(project.path.resolve(), project.setting("id"), project.setting("root"))

    @app.middleware("http")
    async def own_page_only(request: Request, forward: Callable[[Request], Awaitable[Response]]) -> Response:
        # Host stops DNS rebinding, and Origin a form on another site. Any port, for SSH tunnels.
        host = request.headers.get("host", "")
        name, _, port = host.rpartition(":")
        foreign = request.headers.get("origin", f"http://{host}") != f"http://{host}"
        # Another site's page could still make the browser fetch a download, and so start a training.
        foreign |= request.url.path.startswith("/api/") and request.headers.get("sec-fetch-site", "none") not in (
            "none",
            "same-origin",
        )
        if (name if port.isdigit() else host) not in _LOOPBACK or foreign:
            return JSONResponse({"detail": "This server answers only its own page."}, 403)
        if request.headers.get("x-project", app.state.identity) != app.state.identity:
            return JSONResponse({"detail": "This address now serves another project. Reload the page."}, 410)
        response = await forward(request)
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    @app.exception_handler(AlkitError)
    def refuse(request: Request, error: AlkitError) -> Response:
        return JSONResponse({"detail": str(error)}, 400)

    @app.exception_handler(Conflict)
    def too_late(request: Request, error: Conflict) -> Response:
        return JSONResponse({"detail": str(error)}, 409)

    for screen in (label, browse, classes, progress):
        app.include_router(screen.router)
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("page"), html=True))
    return app


def serve(project: Project, budget: int, port: int, ready: Callable[[str], object]) -> bool:
    """Serve until interrupted. `ready` gets the page's address. Returns whether a thread is still training."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError) as error:
        raise AlkitError(f"Cannot listen on port {port} ({error}). Choose another with --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or every answer waits 40 ms for an ACK.
    address = f"http://127.0.0.1:{listener.getsockname()[1]}/"
    console.say(f"Label at {address} (Ctrl+C stops the server; every answer is already saved).")
    ready(address)
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # As Ctrl+C, so that labels.csv is written.
        if hasattr(signal, "SIGHUP"):
            signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
    # A request gives up the interpreter at each query, and would wait 5 ms to get it back from a training.
    sys.setswitchinterval(0.0002)
    app = make_app(project, budget)
    app.state.session.start()
    try:
        uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2)).run([listener])
    except KeyboardInterrupt:
        pass
    finally:
        training = app.state.session.close()
        project.write_labels()
    return training
