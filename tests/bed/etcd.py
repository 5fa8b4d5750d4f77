"""etcd, and direct removal of its keys: the quickest way to an empty cluster, past finalizers and webhooks."""

import base64

import urllib3

from tests.bed.processes import Process, free_port
from tests.bed.tools import tool

_MAX_OPERATIONS = 128  # etcd's limit for one transaction


class Etcd:
    def __init__(self, folder):
        self.url, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        command = [
            tool("etcd"),
            f"--data-dir={folder}/etcd",
            f"--listen-client-urls={self.url}",
            f"--advertise-client-urls={self.url}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--unsafe-no-fsync",
            "--heartbeat-interval=20",  # a lone member still waits for an election
            "--election-timeout=200",
            "--quota-backend-bytes=8000000000",
        ]
        self.process = Process(command, folder / "etcd.log")

    def keys(self):
        answer = self._call("range", key=_encode("/registry/"), range_end=_encode("/registry0"), keys_only=True)
        return {base64.b64decode(entry["key"]).decode() for entry in answer.get("kvs", ())}

    def delete(self, keys):
        operations = [{"request_delete_range": {"key": _encode(key)}} for key in keys]
        for start in range(0, len(operations), _MAX_OPERATIONS):
            self._call("txn", success=operations[start : start + _MAX_OPERATIONS])

    def _call(self, method, **body):
        response = urllib3.request("POST", f"{self.url}/v3/kv/{method}", json=body, timeout=60)
        assert response.status == 200, response.data
        return response.json()


def _encode(key):
    return base64.b64encode(key.encode()).decode()
