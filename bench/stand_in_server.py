"""A stand-in for the API server, for clusters too large for a real one on one machine.

It lists, watches and writes, and validates nothing. It plays the agents too: a NodePolicy is applied once written.
"""

import asyncio
import itertools
import ssl
import sys
from collections import defaultdict
from pathlib import Path

import msgspec
import uvloop
from aiohttp import web
from msgspec.json import decode, encode

_GONE = encode({"type": "ERROR", "object": {"code": 410, "message": "too old"}}) + b"\n"
_PLURALS = {"Node": "nodes", "Pod": "pods", "NodeMetric": "nodemetrics"}


class StandIn:
    def __init__(self, dump):
        self._objects = defaultdict(dict)  # by plural, then by namespace and name
        self._watches = defaultdict(dict)  # by plural, then by queue: the name that it follows, if only one
        self._history = defaultdict(list)  # by plural; a version is a position in it
        for line in dump.read_bytes().splitlines()[1:-1]:
            body = decode(raw := line.rstrip(b","))
            if plural := _PLURALS.get(body["kind"]):
                self._objects[plural][body["metadata"].get("namespace"), body["metadata"]["name"]] = raw

    async def handle(self, request):
        if request.path == "/expire-watches":
            for queue in itertools.chain.from_iterable(self._watches.values()):
                queue.put_nowait(_GONE)
            return web.Response()
        parts = request.path.split("/")[3 if request.path.startswith("/api/") else 4 :]
        namespace = parts[1] if parts[0] == "namespaces" and len(parts) > 2 else None
        plural, name = [*parts[2 if namespace else 0 :], None][:2]
        if request.method == "GET" and name is None:
            only = request.query.get("fieldSelector", "").partition("metadata.name=")[2]
            return await (self._watch if "watch" in request.query else self._list)(request, plural, only)
        stored = self._objects[plural].get((namespace, name))
        if stored is None and request.method != "POST":
            return web.json_response({"message": "not found"}, status=404)
        if request.method != "GET":
            stored = self._store(plural, namespace, _written(request, decode(await request.read()), stored))
        return web.Response(body=stored)

    def _store(self, plural, namespace, body):
        meta, history = body["metadata"], self._history[plural]
        meta |= {"resourceVersion": str(len(history) + 2), "generation": meta.get("generation", 0) + 1}
        meta.setdefault("uid", f"{plural}-{meta['name']}")
        if plural == "nodepolicies":
            features = [{"name": "batchLimits", "state": "Enforced"}]
            body["status"] = {"appliedGeneration": meta["generation"], "features": features}
        raw = self._objects[plural][namespace, meta["name"]] = encode(body)
        history.append((meta["name"], b'{"type":"MODIFIED","object":%b}\n' % raw))
        for queue, only in self._watches[plural].items():
            if only in ("", meta["name"]):
                queue.put_nowait(history[-1][1])
        return raw

    async def _list(self, request, plural, only):
        """Each page gives the version at which the list began."""
        version, start = map(int, request.query.get("continue", f"{len(self._history[plural]) + 1} 0").split())
        end, stored = start + int(request.query["limit"]), self._objects[plural]
        page = itertools.islice(stored.items(), start, end)
        meta = {"resourceVersion": str(version), "continue": f"{version} {end}" if end < len(stored) else ""}
        items = [msgspec.Raw(raw) for (_, name), raw in page if only in ("", name)]
        return web.Response(body=encode({"metadata": meta, "items": items}))

    async def _watch(self, request, plural, only):
        queue, response = asyncio.Queue(), web.StreamResponse()
        for name, event in self._history[plural][int(request.query["resourceVersion"]) - 1 :]:
            if only in ("", name):
                queue.put_nowait(event)
        self._watches[plural][queue] = only
        asyncio.get_running_loop().call_later(int(request.query["timeoutSeconds"]), queue.put_nowait, None)
        try:
            await response.prepare(request)
            while event := await queue.get():
                await response.write(event)
        finally:
            del self._watches[plural][queue]
        return response


def _written(request, sent, stored):
    if request.method != "PATCH":
        return sent
    body = decode(stored)
    if request.content_type == "application/merge-patch+json":
        return _merged(body, sent)
    for step in sent:
        *parents, key = (part.replace("~1", "/") for part in step["path"].split("/")[1:])
        target = body
        for parent in parents:
            target = target[parent]
        target[key] = step["value"]
    return body


def _merged(stored, patch):
    if not isinstance(patch, dict):
        return patch
    stored = stored if isinstance(stored, dict) else {}
    changed = {key: _merged(stored.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in (stored | changed).items() if value is not None}


async def _serve(folder, port):
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(folder / "tls.crt", folder / "tls.key")
    runner = web.ServerRunner(web.Server(StandIn(folder / "cluster.json").handle, handler_cancellation=True))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port, ssl_context=tls).start()
    print("serving", flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    uvloop.run(_serve(Path(sys.argv[1]), int(sys.argv[2])))
