"""Runs the `cotenant` command: once, or as a daemon."""

import http.client
import socket
import subprocess
import sys

from prometheus_client.parser import text_string_to_metric_families

from tests.bed.processes import Process, free_port

COTENANT = [sys.executable, "-m", "cotenant"]


def run(command, *, input=None, check=True, timeout=120, **options):
    """Run a program to its end, with its output as text. A failure shows that output."""
    command = [str(part) for part in command]
    result = subprocess.run(command, input=input or "", capture_output=True, text=True, timeout=timeout, **options)
    if check and result.returncode:
        raise AssertionError(f"{' '.join(command)} exited with {result.returncode}:\n{result.stdout}{result.stderr}")
    return result


def run_cotenant(*arguments, **options):
    return run([*COTENANT, *arguments], **options)


class Daemon(Process):
    """`cotenant ARGUMENTS`, with its health and metrics on a free port.

    `prefix` and `new_socket` place it, and our requests to it, in other namespaces.
    """

    def __init__(self, arguments, log, *, env=None, prefix=(), new_socket=socket.socket):
        self.port = free_port()
        self._new_socket = new_socket
        command = [*prefix, *COTENANT, *arguments, "--listen", f"127.0.0.1:{self.port}"]
        super().__init__(command, log, env=env, forks=bool(prefix))

    def get(self, path):
        """The status and text of an answer."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        with self._new_socket() as connection.sock:
            connection.sock.settimeout(30)
            connection.sock.connect(("127.0.0.1", self.port))
            connection.request("GET", path)
            with connection.getresponse() as response:
                return response.status, response.read().decode()

    def wait_ready(self):
        def ready():
            status, text = self.get("/readyz")
            assert status == 200, text
            return True

        self.wait_until(ready, "/readyz to answer 200")
        return self

    def metric(self, name, **labels):
        """The sum of the samples of that name that have these labels."""
        families = text_string_to_metric_families(self.get("/metrics")[1])
        samples = (sample for family in families for sample in family.samples)
        return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())
