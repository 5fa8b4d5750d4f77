"""A loopback proxy before the test's API server. Each daemon has a link of its own, which can be made to fail."""

import asyncio
import random
import ssl
import threading
from collections import Counter
from contextlib import suppress

import aiohttp
from aiohttp import web
from yarl import URL

from tests.bed.processes import free_port

_REQUEST_HEADERS = ("Authorization", "Content-Type", "Accept", "User-Agent")
_ANSWER_HEADERS = ("Content-Type", "Retry-After", "Date")


class Proxy:
    """A context manager."""

    def __init__(self, plane):
        self.url = plane.url
        self.injected = Counter()
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(plane.cert_file, plane.key_file)
        self._runners = []
        self.loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self._thread.start()
        self.session = self.call(self._connect(ssl.create_default_context(cafile=plane.cert_file)))

    def link(self, seed):
        link = Link(self, seed)
        self.call(self._serve(link))
        return link

    def call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result(60)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.call(self._close())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()

    async def _connect(self, trust):
        connector = aiohttp.TCPConnector(limit=0, ssl=trust)
        return aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout(), auto_decompress=False)

    async def _serve(self, link):
        server = web.Server(link.handle, handler_cancellation=True, access_log=None)
        self._runners.append(runner := web.ServerRunner(server, shutdown_timeout=0.05))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", link.port, ssl_context=self._tls).start()

    async def _close(self):
        await asyncio.gather(*(runner.cleanup() for runner in self._runners))
        await self.session.close()


class Link:
    def __init__(self, proxy, seed):
        self.port = free_port()
        self.failing = 0.0  # the share of requests that get a 429, a 500, or a 500 in place of their real answer
        self.refused = ()  # requests whose path ends with one of these get a 429
        self.before_answer = None  # called with the method and path of each request that has succeeded
        self._proxy = proxy
        self._random = random.Random(seed)
        self._is_cut = False
        self._open = {}  # the requests under way, by their task
        self._silenced = set()
        self._expired = set()

    def cut(self):
        """A partition: nothing passes, and nothing says so."""
        self._proxy.call(self._cut())

    def heal(self, *, watches=True):
        """New requests pass again. Without `watches`, those that the partition caught stay silent."""
        self._proxy.call(self._heal(watches))

    def break_watches(self, *, expire=False):
        """With `expire`, each is resumed from a version that the server no longer has."""
        self._proxy.call(self._break_watches(expire))

    def disarm(self):
        """Once this returns, `before_answer` is not running and will not run again."""
        self.before_answer = None
        self._proxy.call(asyncio.sleep(0))

    async def handle(self, request):
        task = asyncio.current_task()
        self._open[task] = request
        try:
            body = await request.read()
            if self._is_cut:
                self._proxy.injected["dropped"] += 1
                self._silenced.add(task)
                await asyncio.Future()
            return await self._answer(request, body)
        except (aiohttp.ClientError, OSError):
            _hang_up(request)
            return web.Response()
        finally:
            del self._open[task]
            self._silenced.discard(task)

    async def _answer(self, request, body):
        fault = self._random.choice(("429", "500", "lost")) if self._random.random() < self.failing else None
        if request.path.endswith(self.refused):
            fault = "429"
        if fault in ("429", "500"):
            return self._failure(fault)
        url = URL(self._proxy.url + request.raw_path, encoded=True)
        if _is_watch(request) and request.path in self._expired:
            self._expired.remove(request.path)
            url = url.update_query(resourceVersion="1")
        headers = {name: request.headers[name] for name in _REQUEST_HEADERS if name in request.headers}
        async with self._proxy.session.request(request.method, url, data=body or None, headers=headers) as answer:
            if fault:
                return self._failure(fault)
            headers = {name: answer.headers[name] for name in _ANSWER_HEADERS if name in answer.headers}
            if self.before_answer and answer.ok:
                self.before_answer(request.method, request.path)
            response = web.StreamResponse(status=answer.status, headers=headers)
            await self._hold_if_silenced()
            await response.prepare(request)
            async for chunk in answer.content.iter_any():
                await self._hold_if_silenced()
                self._proxy.injected["410"] += b'"code":410' in chunk
                await response.write(chunk)
            await self._hold_if_silenced()
            return response

    def _failure(self, fault):
        self._proxy.injected[fault] += 1
        status, headers = (429, {"Retry-After": "1"}) if fault == "429" else (500, {})
        body = {"kind": "Status", "code": status, "message": "the server is having a bad day"}
        return web.json_response(body, status=status, headers=headers)

    async def _hold_if_silenced(self):
        if asyncio.current_task() in self._silenced:
            await asyncio.Future()

    async def _cut(self):
        self._is_cut = True
        self._silenced |= self._open.keys()

    async def _heal(self, watches):
        self._is_cut = False
        for task in self._silenced:
            if watches or not _is_watch(self._open[task]):
                _hang_up(self._open[task])

    async def _break_watches(self, expire):
        for request in filter(_is_watch, self._open.values()):
            if expire:
                self._expired.add(request.path)
            _hang_up(request)


def _is_watch(request):
    return "watch" in request.query


def _hang_up(request):
    with suppress(AttributeError):  # the other end was first
        request.transport.abort()
