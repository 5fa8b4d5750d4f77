"""Plays the kubelet's part for nodes that have none: bound pods become Ready, terminating ones go away."""

import threading
import time

from tests.bed.errors import ApiError
from tests.bed.objects import running_status


class SimulatedKubelet:
    """A context manager. The delays are in seconds; pods that `hold(pod)` picks stay as they are."""

    def __init__(self, api, *, start_delay=0.0, stop_delay=0.0, hold=lambda pod: False):
        self.start_delay, self.stop_delay, self.hold = start_delay, stop_delay, hold
        self._api = api
        self._waiting = {}  # uid -> (when first seen in this state, pod)
        self._stopped = threading.Event()
        self._threads = [threading.Thread(target=work, daemon=True) for work in (self._follow, self._act)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stopped.set()
        self._threads[1].join()  # the follower only reads, and ends with its watch

    def _follow(self):
        while not self._stopped.is_set():
            try:
                for event, pod in self._api.watch("Pod", fields="spec.nodeName!=", seconds=60):
                    if self._stopped.is_set():
                        return
                    self._note(event, pod)
            except (ApiError, OSError):
                self._stopped.wait(0.2)

    def _note(self, event, pod):
        uid = pod["metadata"]["uid"]
        if event == "DELETED" or not (_is_terminating(pod) or pod["status"]["phase"] == "Pending"):
            self._waiting.pop(uid, None)
            return
        since, before = self._waiting.get(uid, (None, None))
        unchanged = before and _is_terminating(before) == _is_terminating(pod)
        self._waiting[uid] = (since if unchanged else time.monotonic(), pod)

    def _act(self):
        done = {}  # uid -> the version that we acted on
        while not self._stopped.wait(0.02):
            for uid, (since, pod) in self._waiting.copy().items():
                delay = self.stop_delay if _is_terminating(pod) else self.start_delay
                version = pod["metadata"]["resourceVersion"]
                due = done.get(uid) != version and time.monotonic() - since >= delay and not self.hold(pod)
                if due and self._advance(pod):
                    done[uid] = version

    def _advance(self, pod):
        metadata = pod["metadata"]
        path = self._api.path("Pod", metadata["name"], metadata["namespace"])
        try:
            # The UID and version keep us off a namesake that has replaced this pod.
            if _is_terminating(pod):
                self._api.request("DELETE", path, {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}})
            else:
                self._api.request("PUT", f"{path}/status", pod | {"status": pod["status"] | running_status()})
        except ApiError as error:
            return error.status in (404, 409)
        except OSError:
            return False
        return True


def _is_terminating(pod):
    return "deletionTimestamp" in pod["metadata"]
