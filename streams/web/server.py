"""The routes put together, who may call them, and the server."""

import asyncio
import contextlib
import ipaddress
import secrets
import socket
import time
from collections.abc import Awaitable, Callable, Iterator
from importlib.metadata import version
from typing import Annotated

import prometheus_client
import uvicorn
from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import HTMLResponse, PlainTextResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from streams.web import api, metrics, overview, page
from streams.web.feed import Feed

_CHALLENGE = {"WWW-Authenticate": "Bearer"}
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff", "X-Frame-Options": "DENY"}

Credentials = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def is_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost" or host.endswith(".localhost")


def application(feed: Feed, token: str | None, loopback: bool) -> FastAPI:
    # FastAPI's own documentation pages load scripts from the internet.
    app = FastAPI(title="kubetide", version=version("kubetide"), docs_url=None, redoc_url=None)

    async def allowed(credentials: Credentials) -> bool:
        given = credentials.credentials if credentials else ""
        return token is None or secrets.compare_digest(given.encode(), token.encode())

    async def require_token(is_allowed: Annotated[bool, Depends(allowed)]) -> None:
        if not is_allowed:
            raise HTTPException(401, "send the header `Authorization: Bearer TOKEN`", _CHALLENGE)

    @app.middleware("http")
    async def guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        # A web site can point its own name at 127.0.0.1, and then read what trusts the loopback address alone.
        if loopback and token is None and not is_loopback(request.url.hostname or ""):
            return PlainTextResponse("Without a token, only localhost or a loopback address is answered.\n", 421)
        response = await answer(request)
        response.headers.update(_HEADERS)
        return response

    @app.get("/", include_in_schema=False)
    async def get_page(is_allowed: Annotated[bool, Depends(allowed)]) -> Response:
        if not is_allowed:
            return HTMLResponse(page.served(), 401, _CHALLENGE)
        return HTMLResponse(page.served(overview.overview(feed.board, feed.state)))

    @app.get("/metrics", dependencies=[Depends(require_token)], response_class=PlainTextResponse)
    async def get_metrics() -> Response:
        """The advice, for Prometheus."""
        api.require_live_advice(feed)
        text = await asyncio.to_thread(prometheus_client.generate_latest, metrics.Scrape(feed.board, time.time()))
        return Response(text, media_type=prometheus_client.CONTENT_TYPE_PLAIN_0_0_4)

    app.include_router(api.router(feed), dependencies=[Depends(require_token)])
    _add_probes(app, feed)
    app.add_middleware(GZipMiddleware, compresslevel=1)
    return app


def _add_probes(app: FastAPI, feed: Feed) -> None:
    @app.get("/healthz", response_class=PlainTextResponse)
    async def get_liveness() -> str:
        return "alive\n"

    @app.get("/readyz", response_class=PlainTextResponse)
    async def get_readiness() -> str:
        """Ready once every topic but the costs has been read to its end."""
        api.require_advice(feed)
        return "ready\n"


def listen(host: str, port: int) -> socket.socket:
    return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)


def address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The command handles them, since it has more to stop."""
        yield


async def serve(feed: Feed, listener: socket.socket, token: str | None) -> None:
    """Until cancelled."""
    app = application(feed, token, is_loopback(listener.getsockname()[0]))
    server = _Server(uvicorn.Config(app, log_config=None, lifespan="off", timeout_graceful_shutdown=3))
    try:
        await server.serve([listener])
    finally:
        if server.started:
            await server.shutdown()
