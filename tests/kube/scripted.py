"""A server that gives prepared answers, for faults that a real API server cannot be made to show."""

import asyncio
import json
from collections import deque

from aiohttp import web


class ScriptedServer:
    """Answers requests in order; once the script has run out, a request hangs like an idle watch."""

    def __init__(self):
        self.requests = []
        self._script = deque()
        self._closing = asyncio.Event()

    def then(self, *answers):
        self._script.extend(answers)

    def close(self):
        self._closing.set()

    async def handle(self, request):
        self.requests.append(request)
        await request.read()
        if not self._script:
            await self._closing.wait()
            return web.Response()
        return await self._script.popleft()(request)


def answer(body, status=200, **headers):
    async def send(_):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        return web.Response(body=content, status=status, headers={k.replace("_", "-"): v for k, v in headers.items()})

    return send


def failure(status, message="no", **headers):
    return answer({"kind": "Status", "code": status, "message": message}, status, **headers)


async def hang_up(request):
    request.transport.abort()
    return web.Response()


def item(name, version="1", **data):
    return {"metadata": {"name": name, "resourceVersion": version}, "data": data}


def listing(*items, version="1", more=""):
    return answer({"metadata": {"resourceVersion": version, "continue": more}, "items": items})


def event(change, body):
    return json.dumps({"type": change, "object": body}).encode() + b"\n"


def stream(*chunks, broken=False):
    async def send(request):
        response = web.StreamResponse()
        await response.prepare(request)
        for chunk in chunks:
            await response.write(chunk)
            await asyncio.sleep(0.002)
        if broken:
            request.transport.close()
        return response

    return send
