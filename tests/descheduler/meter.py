"""Plays the agents of simulated nodes: readings follow their pods with a lag. It also keeps the true account.

A replacement uses what the pod before it used. Nothing here reads a PodMigrationJob or shares code with the product.
"""

import math
import threading
import time
from collections import Counter, defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass

from tests.bed.errors import ApiError
from tests.bed.objects import is_ready, manifest, timestamp


@dataclass
class Departure:
    key: str
    uid: str
    source: str
    app: str
    usage: tuple
    at: float
    replacement: str = ""  # its UID
    node: str = ""
    load: tuple = ()  # of that node, with the replacement on it
    ready: bool = False


class Meter:
    """A context manager. Usage is (millicores, MiB): `usage` by pod key, and `system` by node."""

    def __init__(self, api, system, usage, *, lag=0.5, refresh=2.0):
        self.system, self.usage, self.lag = system, usage, lag
        self.departures = []
        self.peaks = Counter()  # the most pods ever gone and not yet replaced: "all", by source, by app
        self._api, self._refresh = api, refresh
        self._pods, self._usages = {}, {}  # by UID
        self._lock, self._stopped = threading.Lock(), threading.Event()
        self._publisher = threading.Thread(target=self._publish, daemon=True)

    def __enter__(self):
        listed = self._api.request("GET", self._api.path("Pod", None, None))
        for pod in listed["items"]:
            self._note("ADDED", pod)
        self._published, self._known = {}, set(self._api.names("NodeMetric"))
        self._report(self._state())
        threading.Thread(target=self._follow, args=(listed["metadata"]["resourceVersion"],), daemon=True).start()
        self._publisher.start()
        return self

    def __exit__(self, *_):
        self._stopped.set()
        self._publisher.join()

    def loads(self):
        """What each node uses once its terminating pods are gone."""
        with self._lock:
            return {node: self._load(node) for node in self.system}

    @property
    def pod_count(self):
        return len(self._pods)

    def is_quiet(self):
        return all(each.ready for each in self.departures)

    def _load(self, node):
        usages = [self._usages[uid] for uid, (_, at, state) in self._pods.items() if at == node and state != "leaving"]
        return tuple(map(sum, zip(self.system[node], *usages, strict=True)))

    def _follow(self, version):
        while not self._stopped.is_set():
            try:
                for event, pod in self._api.watch("Pod", version=version, seconds=60):
                    if self._stopped.is_set():
                        return
                    version = pod["metadata"]["resourceVersion"]
                    with self._lock:
                        self._note(event, pod)
            except (ApiError, OSError):  # the server restarted, and has forgotten our version
                version = "0"
                self._stopped.wait(0.2)

    def _note(self, event, pod):
        meta, node = pod["metadata"], pod["spec"].get("nodeName", "")
        uid, key = meta["uid"], f"{meta['namespace']}/{meta['name']}"
        app = f"{meta['namespace']}/{meta.get('labels', {}).get('app', meta['name'])}"
        if uid not in self._usages:
            stateful = any(owner["kind"] == "StatefulSet" for owner in meta.get("ownerReferences", ()))
            waiting = (each for each in self.departures if each.app == app and not each.replacement)
            before = next((each for each in waiting if each.key == key or not stateful), None)
            self._usages[uid] = before.usage if before else self.usage.get(key, (0, 0))
            if before:
                before.replacement = uid
        leaving = event == "DELETED" or "deletionTimestamp" in meta
        if leaving and self._pods.get(uid, (0, 0, "leaving"))[2] != "leaving":
            self.departures.append(Departure(key, uid, node, app, self._usages[uid], time.monotonic()))
            gone = [each for each in self.departures if not each.ready]
            self.peaks |= Counter(scope for each in gone for scope in ("all", each.source, each.app))
        self._pods[uid] = (key, node, "leaving" if leaving else pod["status"]["phase"])
        if event == "DELETED":
            del self._pods[uid]
        for each in self.departures:
            if each.replacement == uid and node:
                each.load = each.load or self._load(node)
                each.node, each.ready = node, each.ready or is_ready(pod)

    def _state(self):
        state = defaultdict(dict)
        with self._lock:
            for uid, (key, node, phase) in self._pods.items():
                if phase != "Pending":
                    state[node][key] = self._usages[uid]
        return state

    def _publish(self):
        past = deque()
        while not self._stopped.wait(0.2):
            past.append((time.monotonic(), self._state()))
            while len(past) > 1 and past[1][0] <= time.monotonic() - self.lag:
                past.popleft()
            with suppress(ApiError, OSError):
                self._report(past[0][1])

    def _report(self, state):
        for node, system in list(self.system.items()):
            content, at = self._published.get(node, (None, 0))
            if content != (system, state[node]) or time.monotonic() - at > self._refresh:
                if node not in self._known:
                    spec = {"metricCollectPolicy": {"aggregateDurationSeconds": math.ceil(self.lag) + 1}}
                    self._api.create(manifest("slo.koordinator.sh/v1alpha1", "NodeMetric", node, spec=spec))
                    self._known.add(node)
                self._api.patch_status("NodeMetric", node, reading(system, state[node]))
                self._published[node] = (system, state[node]), time.monotonic()


def reading(system, pods):
    """The status of a NodeMetric."""
    total = tuple(map(sum, zip(system, *pods.values(), strict=True)))
    named = [(*key.split("/"), usage) for key, usage in pods.items()]
    return {
        "updateTime": timestamp(),
        "nodeMetric": {"nodeUsage": _resources(total), "systemUsage": _resources(system)},
        "podsMetric": [{"namespace": space, "name": name, "podUsage": _resources(use)} for space, name, use in named],
    }


def _resources(usage):
    return {"resources": {"cpu": f"{usage[0]}m", "memory": f"{usage[1]}Mi"}}
