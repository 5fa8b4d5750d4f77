"""Real manager processes with their webhooks on, behind one address as a Service would put them."""

import itertools
import select
import socket
import socketserver
import ssl
import threading
from contextlib import suppress

from tests.admission.reviews import slo_config
from tests.bed.errors import ApiError
from tests.bed.processes import free_port
from tests.bed.waiting import eventually
from tests.manager.rbac import NAMESPACE
from tests.manager.running import manager_account, start_manager

BROKEN = slo_config(cpu_burst_config="{")


class Balancer(socketserver.ThreadingTCPServer):
    """Passes each connection to the next port that accepts it."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", free_port()), None)
        self.ports, self._turns = [], itertools.count()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def finish_request(self, request, _):
        turn = next(self._turns) % len(self.ports)
        for port in self.ports[turn:] + self.ports[:turn]:
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as backend:
                while data := (source := select.select([request, backend], [], [])[0][0]).recv(65536):
                    (backend if source is request else request).sendall(data)
                return


class Managers:
    def __init__(self, plane):
        self.plane, self.running = plane, []
        self.account = manager_account(plane)
        self.balancer = plane.adopt(Balancer())

    def start(self, *flags, mode="observe"):
        """One more replica. Returns once the API server is calling the webhooks."""
        port, url = free_port(), f"https://127.0.0.1:{self.balancer.server_address[1]}"
        self.balancer.ports.append(port)
        place = ["--namespace", NAMESPACE, "--webhook-url", url, "--webhook-listen", f"127.0.0.1:{port}"]
        manager = start_manager(self.plane, *place, *flags, mode=mode, account=self.account)
        self.running.append(manager)
        eventually(self.refuses_bad_policy)
        return manager

    def refuses_bad_policy(self):
        try:
            self.plane.api.create(BROKEN, dryRun="All")
        except ApiError as error:
            assert "denied the request" in error.message, error.message
            return True
        return False

    def served_certificates(self, authorities):
        """What each replica presents in a new handshake, verified against a PEM bundle."""
        context, served = ssl.create_default_context(cadata=authorities), []
        for port in self.balancer.ports:
            with context.wrap_socket(socket.create_connection(("127.0.0.1", port)), server_hostname="127.0.0.1") as tls:
                served.append(ssl.DER_cert_to_PEM_cert(tls.getpeercert(binary_form=True)))
        return served
