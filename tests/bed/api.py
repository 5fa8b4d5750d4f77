"""A small synchronous Kubernetes client over plain dicts. It shares no code with the client under test.

A `kind` argument is a kind's name ("Pod"), its plural ("pods") or a value from cotenant.model.kinds.
"""

import json
from contextlib import contextmanager
from typing import NamedTuple
from urllib.parse import urlencode

import urllib3

from tests.bed.errors import ApiError
from tests.bed.waiting import eventually

_DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


class Resource(NamedTuple):
    api_version: str
    name: str
    plural: str
    namespaced: bool


class Api:
    def __init__(self, url, token, ca_file):
        self.url = url
        self._token = token
        self._pool = urllib3.PoolManager(maxsize=16, ca_certs=str(ca_file), retries=False)
        self._resources = {}

    def close(self):
        self._pool.clear()

    def request(self, method, path, body=None, *, headers=None, **query):
        """The decoded answer, or its text if it is not JSON."""
        with self._send(method, path, body, headers, query) as response:
            return _decode(response)

    def watch(self, kind, namespace=None, *, version="0", labels=None, fields=None, seconds=30):
        """Yield (event type, object) for that long. From version "0", what exists comes first, as ADDED."""
        query = {"watch": 1, "resourceVersion": version, "timeoutSeconds": seconds}
        query |= {"labelSelector": labels, "fieldSelector": fields}
        with self._send("GET", self.path(kind, None, namespace), None, None, query, seconds + 60) as response:
            for event in map(json.loads, response):
                if event["type"] == "ERROR":
                    raise ApiError(event["object"]["code"], event["object"]["message"])
                yield event["type"], event["object"]

    @contextmanager
    def _send(self, method, path, body, headers, query, timeout=60):
        query = urlencode({key: value for key, value in query.items() if value is not None})
        url = f"{self.url}{path}?{query}".rstrip("?")
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"} | (headers or {})
        data = None if body is None else json.dumps(body).encode()
        try:
            with self._pool.request(
                method, url, data, headers=headers, timeout=timeout, preload_content=False
            ) as response:
                if response.status >= 400:
                    answer = _decode(response)
                    raise ApiError(response.status, answer.get("message", "") if isinstance(answer, dict) else answer)
                yield response
        except urllib3.exceptions.HTTPError as error:
            raise ConnectionError(str(error)) from error

    def path(self, kind, name=None, namespace="default"):
        resource = self._resource(kind)
        root = "/api/v1" if resource.api_version == "v1" else f"/apis/{resource.api_version}"
        scope = f"/namespaces/{namespace}" if resource.namespaced and namespace else ""
        return f"{root}{scope}/{resource.plural}" + (f"/{name}" if name else "")

    def get(self, kind, name, namespace="default"):
        return self.request("GET", self.path(kind, name, namespace))

    def find(self, kind, name, namespace="default"):
        """The object, or None."""
        return _unless_missing(lambda: self.get(kind, name, namespace))

    def list(self, kind, namespace=None, *, labels=None, fields=None):
        """The objects of one namespace, or of all."""
        resource = self._resource(kind)
        answer = self.request("GET", self.path(kind, None, namespace), labelSelector=labels, fieldSelector=fields)
        return [{"apiVersion": resource.api_version, "kind": resource.name} | item for item in answer["items"]]

    def names(self, kind, namespace=None, **selectors):
        return sorted(item["metadata"]["name"] for item in self.list(kind, namespace, **selectors))

    def create(self, obj, **query):
        """Create the object, and write its status too if it has one."""
        created = self.request("POST", self._path_of(obj, named=False), obj, **query)
        if obj.get("status") and obj["kind"] != "Node" and created.get("status") != obj["status"] and not query:
            return self._merge(self._path_of(created) + "/status", {"status": obj["status"]})
        return created

    def apply(self, obj, **query):
        """Create or update by server-side apply: fields left out since the last call are removed."""
        headers = {"Content-Type": "application/apply-patch+yaml"}
        return self.request("PATCH", self._path_of(obj), obj, headers=headers, fieldManager="bed", force=True, **query)

    def replace(self, obj, **query):
        return self.request("PUT", self._path_of(obj), obj, **query)

    def patch(self, kind, name, patch, namespace="default", **query):
        return self._merge(self.path(kind, name, namespace), patch, **query)

    def patch_status(self, kind, name, status, namespace="default"):
        return self._merge(self.path(kind, name, namespace) + "/status", {"status": status})

    def delete(self, kind, name, namespace="default", *, grace=None):
        """Delete the object if it exists."""
        path = self.path(kind, name, namespace)
        return _unless_missing(lambda: self.request("DELETE", path, gracePeriodSeconds=grace))

    def evict(self, name, namespace="default"):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        return self.request("POST", self.path("Pod", name, namespace) + "/eviction", eviction)

    def namespace(self, name):
        """Make a namespace that accepts pods even when no controller runs."""
        self.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        self.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": name}})
        return name

    def _merge(self, path, patch, **query):
        return self.request("PATCH", path, patch, headers={"Content-Type": "application/merge-patch+json"}, **query)

    def _path_of(self, obj, named=True):
        metadata = obj["metadata"]
        name = metadata["name"] if named else None
        return self.path((obj["apiVersion"], obj["kind"]), name, metadata.get("namespace", "default"))

    def _resource(self, kind):
        if hasattr(kind, "plural"):
            return kind
        return self._resources.get(kind) or eventually(
            lambda: self._discover().get(kind), f"the server to serve {kind}", timeout=20
        )

    def _discover(self):
        groups = [self.request("GET", root, headers={"Accept": _DISCOVERY})["items"] for root in ("/api", "/apis")]
        for group in groups[0] + groups[1]:
            for version in group["versions"]:
                api_version = f"{group['metadata'].get('name', '')}/{version['version']}".lstrip("/")
                for entry in version.get("resources", ()):
                    name, plural = entry["responseKind"]["kind"], entry["resource"]
                    resource = Resource(api_version, name, plural, entry["scope"] == "Namespaced")
                    for key in (name, plural, (api_version, name)):
                        self._resources.setdefault(key, resource)
        return self._resources


def _decode(response):
    text = response.read().decode()
    return json.loads(text) if "json" in response.headers.get("Content-Type", "") else text


def _unless_missing(call):
    try:
        return call()
    except ApiError as error:
        if error.status != 404:
            raise
        return None
