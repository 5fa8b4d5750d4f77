"""`/healthz`, `/readyz` and `/metrics`."""

from collections.abc import Awaitable, Callable, Mapping

from aiohttp import web
from prometheus_client import generate_latest

Checks = Mapping[str, Callable[[], bool]]


def probes(live: Checks, ready: Checks) -> web.Application:
    """The checks are read at each request, so they may be added later."""
    app = web.Application()
    app.add_routes(
        [web.get("/healthz", _probe(live)), web.get("/readyz", _probe(ready)), web.get("/metrics", _metrics)]
    )
    return app


def _probe(checks: Checks) -> Callable[[web.Request], Awaitable[web.Response]]:
    async def answer(_: web.Request) -> web.Response:
        failing = [name for name, check in checks.items() if not check()]
        return (
            web.Response(status=503, text=f"failing: {', '.join(failing)}\n") if failing else web.Response(text="ok\n")
        )

    return answer


async def _metrics(_: web.Request) -> web.Response:
    return web.Response(body=generate_latest(), headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})
