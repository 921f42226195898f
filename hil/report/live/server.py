"""Serves the page and its changes on the loopback address, from a thread of its own."""

import asyncio
import json
import os
import re
import socket
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from hil.errors import InputError, on_command_line, option
from hil.report.html import page
from hil.report.live.parts import markup

PERIOD = 0.2
"""Seconds between two states."""
MOST_CLIENTS = 16
FAREWELL = 1.0
"""The most seconds that the end waits for open pages to take the last state."""
_SEND_BUFFER = 65_536  # bytes: or the system would queue minutes of old states for a stalled page
_FILES = {
    **{name: Path(page.__file__).with_name(name) for name in ("page.css", "plots.js")},
    **{name: Path(__file__).with_name(name) for name in ("live.css", "live.js")},
    "plotly.js": page.plotly_script(),
}
_HEADERS = {
    # Plotly writes styles into the page.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


@contextmanager
def serving(port: int | None, parts: Callable[[], dict[str, str]]) -> Iterator[str]:
    """Serve the page, and yield its address. `parts` returns the HTML of each of its elements, by id."""
    listener, site = _listen(port), _Site(parts)
    config = uvicorn.Config(
        site.answer,
        interface="asgi3",
        loop="asyncio",
        http="h11",
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="critical",
        proxy_headers=False,
        server_header=False,
        headers=list(_HEADERS.items()),
        limit_concurrency=8 * MOST_CLIENTS,
    )
    server = uvicorn.Server(config)

    async def serve() -> None:
        running = asyncio.create_task(server.serve([listener]))  # in a thread, it leaves signals alone
        while not (site.closing or running.done()):
            await asyncio.wait([running], timeout=PERIOD / 2)
        server.should_exit = True
        await asyncio.wait([running], timeout=FAREWELL)
        for connection in list(server.server_state.connections):  # those that have stalled
            connection.transport.abort()
        await running

    thread = threading.Thread(target=lambda: asyncio.run(serve()), name="live server", daemon=True)
    with listener:
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
        finally:
            site.closing = True
            with suppress(KeyboardInterrupt):  # it ends the wait, and must not replace a rig's error
                thread.join(2 * FAREWELL)


def _listen(port: int | None) -> socket.socket:
    try:
        listener = socket.create_server(("127.0.0.1", port or 0))
    except OSError as error:
        free = f"no {option('port')}" if on_command_line.get() else option("live", True)
        reason = os.strerror(error.errno or 0).lower()
        remedy = f"give another, or {free} for any free one"
        raise InputError(f"the live view cannot use port {port}: {reason}; {remedy}") from None
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER)
    return listener


class _Site:
    """The routes. All pages share one state, which is made only when one of them is ready for it."""

    def __init__(self, parts: Callable[[], dict[str, str]]) -> None:
        self.closing = False
        self._parts, self._newest, self._made_at, self._clients = parts, dict[str, str](), 0.0, 0
        routes = {"/": self._page, "/events": self._events, "/{name}": self._file}
        self._app = Starlette(routes=[Route(path, endpoint) for path, endpoint in routes.items()])

    async def answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not _is_own(Headers(scope=scope)):
            await PlainTextResponse("This view answers only its own page.", 403)(scope, receive, send)
        elif scope["method"] != "GET":
            await PlainTextResponse("This view is read-only.", 405, {"Allow": "GET"})(scope, receive, send)
        elif scope["path"] != "/events":
            await self._app(scope, receive, send)
        elif self._clients >= MOST_CLIENTS:
            await PlainTextResponse("Too many pages are open.", 503)(scope, receive, send)
        else:
            self._clients += 1
            try:
                await self._app(scope, receive, send)
            finally:
                self._clients -= 1

    async def _page(self, request: Request) -> Response:
        return HTMLResponse(markup.page())

    async def _file(self, request: Request) -> Response:
        path = _FILES.get(request.path_params["name"])
        kind = "text/css" if path and path.suffix == ".css" else "text/javascript"  # Windows may not know
        return FileResponse(path, media_type=kind) if path else PlainTextResponse("Not found.", 404)

    async def _events(self, request: Request) -> Response:
        return StreamingResponse(self._changes(), media_type="text/event-stream")

    async def _changes(self) -> AsyncIterator[str]:
        """Yield what differs from the last state that this page took. It waits here while the page stalls."""
        sent: dict[str, str] = {}
        while True:
            last = self.closing
            if last or time.monotonic() - self._made_at > 0.9 * PERIOD:
                self._newest, self._made_at = self._parts(), time.monotonic()
            changed, sent = (
                {key: new for key, new in self._newest.items() if sent.get(key) != new},
                self._newest,
            )
            yield f"data: {json.dumps({'parts': changed, 'last': last})}\n\n"
            if last:
                return
            await asyncio.sleep(PERIOD)


def _is_own(headers: Headers) -> bool:
    """Return whether a request names this computer, and no other site's page made it.

    Any port will do, since a tunnel may change it. A link from elsewhere may open the page.
    """
    host, site = headers.get("host", ""), headers.get("sec-fetch-site", "none")
    return (
        re.fullmatch(r"(127\.0\.0\.1|localhost)(:\d+)?", host) is not None
        and headers.get("origin", f"http://{host}") == f"http://{host}"
        and (site in ("none", "same-origin") or headers.get("sec-fetch-dest") == "document")
    )
