"""Serves the pages on loopback, to whoever has the key. It only reads the run, and logs nothing."""

import asyncio
import gc
import secrets
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import (
    FileResponse,
    HTMLResponse,
    JSONResponse,
    PlainTextResponse,
    Response,
)
from starlette.routing import Mount, Route

from recourse_engine.commands.cases.building import Cases
from recourse_engine.commands.cases.obstacles import looking_for_obstacles
from recourse_engine.commands.review import listing
from recourse_engine.commands.review.form import Form
from recourse_engine.commands.review.person import FOLDER, Desk, rendered
from recourse_engine.documents.pages import as_part_of_a_page
from recourse_engine.errors import InputError, safe_message
from recourse_engine.report.person.letter import Letters
from recourse_engine.store.stored_run import StoredRun

HOSTS = ("127.0.0.1", "localhost")
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "style-src 'unsafe-inline'; img-src data:; form-action 'self'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
MEDIA = {"html": "text/html", "pdf": "application/pdf"}
MOST_BYTES = 1_000_000


class Review:
    def __init__(self, run: StoredRun, template: Path | None) -> None:
        self.key, self.cases = secrets.token_urlsafe(24), Cases(run)
        self.desk, self.pairs = (
            Desk(self.cases, Letters(self.cases.account, template)),
            listing.pairs_of(self.cases),
        )
        self.desk.page(0)  # a run that can't be read is refused now
        self.solving = ThreadPoolExecutor(1)  # a solver serves one thread

    def warm_up(self) -> None:
        self.cases.solver(self.cases.run.manifest.policy).compile()
        gc.freeze()  # or a sweep of all that was imported would hold up an edit now and then

    def app(self) -> Starlette:
        routes = [
            Route("/", self.search),
            Route("/pair-{at:int}", self.pair),
            Route("/person-{row:int}", self.person),
            Route("/person-{row:int}/update", self.update, methods=["POST"]),
            Route("/person-{row:int}/obstacles", self.obstacles, methods=["POST"]),
            Route("/person-{row:int}/letter.{kind}", self.letter, methods=["POST"]),
            Route("/person.js", lambda _: FileResponse(FOLDER / "person.js")),
        ]
        guard = Middleware(BaseHTTPMiddleware, dispatch=self.guard)
        return Starlette(routes=[Mount(f"/{self.key}", routes=routes)], middleware=[guard])

    async def guard(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        """Another site can reach loopback under a name of its own, so the host is checked too."""
        given = request.scope["path"].removeprefix("/").partition("/")[0]
        is_local = request.headers.get("host", "").partition(":")[0] in HOSTS
        if not is_local or not secrets.compare_digest(
            given.encode(errors="replace"), self.key.encode()
        ):
            return PlainTextResponse("Open the whole address that review printed.", 403, HEADERS)
        try:
            response = await call_next(request)
        except InputError as error:
            response = PlainTextResponse(str(error), 400)
        except Exception as error:  # its message might quote a record
            response = PlainTextResponse(safe_message(error, "The page"), 500)
        response.headers.update(HEADERS)
        return response

    def _page(self, name: str, values: dict[str, Any]) -> Response:
        audit = self.cases.run.manifest.settings.report.title
        return HTMLResponse(rendered(name, audit=audit, has_pairs=len(self.pairs), **values))

    def search(self, request: Request) -> Response:
        query = dict(request.query_params)
        return self._page("search.html", listing.search(self.cases, query) | {"query": query})

    def pair(self, request: Request) -> Response:
        if (at := request.path_params["at"]) >= len(self.pairs):
            raise HTTPException(404, "There is no such pair.")
        return self._page("pair.html", listing.pair(self.cases, self.pairs, at))

    def _row(self, request: Request) -> int:
        if (row := request.path_params["row"]) >= self.cases.run.manifest.rows:
            raise HTTPException(404, "The run has no such row.")
        return int(row)

    async def person(self, request: Request) -> Response:
        values = await run_in_threadpool(self.desk.page, row := self._row(request))
        return self._page("person.html", values | {"row": row})

    async def _form(self, request: Request) -> Form:
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > MOST_BYTES:
                raise HTTPException(413, "That is too much text.")
        return Form(self.cases, self._row(request), parse_qs(body.decode(errors="replace")))

    async def _in_turn(self, work: Callable[[], Any]) -> Any:
        return await asyncio.wrap_future(self.solving.submit(work))

    async def update(self, request: Request) -> Response:
        form = await self._form(request)
        return JSONResponse(await self._in_turn(lambda: self.desk.update(form, form.worked())))

    async def obstacles(self, request: Request) -> Response:
        """One solve at a time, so that the next edit needn't wait for them all."""
        form = await self._form(request)
        steps, case = looking_for_obstacles(self.cases, await self._in_turn(form.worked)), None
        while not await request.is_disconnected() and (
            step := await self._in_turn(lambda: next(steps, None))
        ):
            case = step
        return HTMLResponse(
            as_part_of_a_page(self.cases.account.obstacles(case.obstacles if case else None))
        )

    async def letter(self, request: Request) -> Response:
        form, kind = await self._form(request), request.path_params["kind"]
        content = await self._in_turn(lambda: self.desk.letter(form, kind))
        saved = f'attachment; filename="letter-row-{form.row}.pdf"' if kind == "pdf" else "inline"
        return Response(content, media_type=MEDIA[kind], headers={"Content-Disposition": saved})


def serve(run: StoredRun, port: int, template: Path | None, tell: Callable[[str], None]) -> None:
    review = Review(run, template)
    try:
        listener = socket.create_server((HOSTS[0], port))
    except OSError as error:
        raise InputError(f"Port {port} can't be used: {error.strerror}.") from error
    review.solving.submit(review.warm_up)
    config = uvicorn.Config(
        review.app(),
        log_config=None,
        log_level="critical",
        access_log=False,
        proxy_headers=False,
        timeout_graceful_shutdown=2,
    )
    tell(f"http://{HOSTS[0]}:{listener.getsockname()[1]}/{review.key}/")
    try:
        uvicorn.Server(config).run([listener])
    finally:
        review.solving.shutdown(wait=False, cancel_futures=True)
