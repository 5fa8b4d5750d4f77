"""Serve an HTTP application for the length of a block."""

import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from cotenant.model.errors import CotenantError
from cotenant.runtime.address import Address

_DRAIN_SECONDS = 2.0


@asynccontextmanager
async def serving(app: web.Application, address: Address, tls: ssl.SSLContext | None = None) -> AsyncIterator[Address]:
    """Yields the address in use, which tells the port when 0 was asked for."""
    # No client of ours compresses a request, and unpacking one would run far past the limit on its size.
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=_DRAIN_SECONDS, auto_decompress=False)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, address.host or None, address.port, ssl_context=tls).start()
        except OSError as error:
            raise CotenantError(f"cannot listen on {address}: {error.strerror or error}") from error
        yield Address(address.host, runner.addresses[0][1])
    finally:
        await runner.cleanup()
