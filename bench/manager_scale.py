"""The manager process at 5,000 nodes and 150,000 pods: its memory, its cost per event, and admission under load.

The API server is a stand-in (bench/stand_in_server.py), so these figures say nothing about a real server's share.
The cost per event is compared with that on a cluster a tenth of the size.
"""

import json
import re
import shutil
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import urllib3

from bench.delivery import policy
from bench.results import Figure, print_results
from cotenant.manager.admission.server import POLICY
from cotenant.model import kinds, names
from cotenant.model.times import format_time
from tests.admission.reviews import review_of
from tests.bed.api import Api
from tests.bed.credentials import write_certificate, write_kubeconfig
from tests.bed.daemons import Daemon, run
from tests.bed.objects import timestamp
from tests.bed.processes import Process, free_port
from tests.bed.tools import REPOSITORY
from tests.bed.waiting import eventually

NODES, PODS_PER_NODE, READINGS = 5000, 30, 2000
_PATIENCE_SECONDS = 600


class Bench:
    def __init__(self, stack, nodes):
        self.nodes = nodes
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="cotenant-bench-")))
        size = ["--nodes", nodes, "--pods", nodes * PODS_PER_NODE, "--now", timestamp()]
        run([sys.executable, REPOSITORY / "tools/make_cluster.py", *size, "-o", folder / "cluster.json"], timeout=600)
        certificate, _ = write_certificate(folder)
        shutil.copy(certificate, folder / "ca.crt")
        port, webhook_url = free_port(), f"https://127.0.0.1:{free_port()}"
        command = [sys.executable, "-m", "bench.stand_in_server", folder, port]
        server = stack.enter_context(Process(list(map(str, command)), folder / "server.log", cwd=REPOSITORY))
        server.wait_until(lambda: "serving" in server.output(), "the stand-in to serve")
        self.api = Api(f"https://127.0.0.1:{port}", "none", certificate)
        self._configure("POST", None, 60)
        kubeconfig = write_kubeconfig(folder / "kubeconfig", self.api.url, certificate, "none")
        flags = ["--kubeconfig", kubeconfig, "--webhook-url", webhook_url, "--webhook-cert-dir", folder]
        self.manager = stack.enter_context(Daemon(["manager", "--mode", "enforce", *flags], folder / "manager.log"))
        self._webhook = urllib3.connection_from_url(webhook_url, ca_certs=str(certificate))
        self.manager.wait_ready()
        self._settle("cotenant_manager_writes_total", nodes, action="lend")

    def roll_out(self):
        target = self.manager.metric("cotenant_manager_writes_total", action="update") + 2 * self.nodes
        self._configure("PUT", names.SLO_CONFIG_NAME, 61)
        self._settle("cotenant_manager_writes_total", target, action="update")

    def relist(self):
        self.api.request("POST", "/expire-watches")
        self._settle("cotenant_cache_lists_total", 2, kind="pods")

    def millis_per_reading(self):
        """CPU time for a NodeMetric that arrives, with the amounts that are then worked out again."""
        before, now = self.manager.metric("process_cpu_seconds_total"), time.time()
        for turn in range(READINGS):
            status = {"updateTime": format_time(now + turn // self.nodes)}
            self.api.patch_status(kinds.NODE_METRIC, f"node-{turn % self.nodes:05}", status)
        self._settle("cotenant_manager_nodes", self.nodes)
        return (self.manager.metric("process_cpu_seconds_total") - before) * 1000 / READINGS

    @contextmanager
    def reviewing(self):
        """Yields the list that collects the milliseconds of each review."""
        millis, done = [], []

        def review():
            while not done:
                body = json.dumps(review_of(policy(31 + len(millis) % 60, 30), policy(60, 30), "UPDATE"))
                started = time.perf_counter()
                answer = self._webhook.request("POST", f"/{POLICY.name}", body=body)
                millis.append((time.perf_counter() - started) * 1000)
                assert answer.json()["response"]["allowed"], answer.data
                time.sleep(0.02)

        with ThreadPoolExecutor(1) as thread:
            reviewer = thread.submit(review)
            try:
                yield millis
            finally:
                done.append(True)
                reviewer.result()

    def peak_mib(self):
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.manager.pid}/status").read_text())[1]) / 1024

    def _configure(self, method, name, percent):
        self.api.request(method, self.api.path(kinds.CONFIG_MAP, name, names.SLO_CONFIG_NAMESPACE), policy(percent, 30))

    def _settle(self, metric, at_least, **labels):
        def is_settled():
            return self.manager.metric(metric, **labels) >= at_least and not self.manager.metric("cotenant_queue_depth")

        eventually(is_settled, timeout=_PATIENCE_SECONDS, interval=0.5)


def p99(millis):
    return statistics.quantiles(millis, n=100, method="inclusive")[98]


def main():
    with ExitStack() as stack:
        small = Bench(stack, NODES // 10).millis_per_reading()
    with ExitStack() as stack:
        print(f"Setting up {NODES:,} nodes", file=sys.stderr)
        bench = Bench(stack, NODES)
        large = bench.millis_per_reading()
        with bench.reviewing() as rolling_out:
            bench.roll_out()
        with bench.reviewing() as relisting:
            bench.relist()
        peak = bench.peak_mib()
    figures = [
        Figure("peak_rss_mib", peak, "the leader, through a first delivery, a roll-out and a relist", 500),
        Figure("reading_cpu_ms", large, "CPU time for each reading that arrives"),
        Figure("reading_vs_small", large / small, "that, over the same with a tenth of the nodes", 1.5),
        Figure("roll_out_admission_p99_ms", p99(rolling_out), "reviewing a ConfigMap during an edit for all nodes"),
        Figure("relist_admission_p99_ms", p99(relisting), "the same while every cache is listed again"),
    ]
    medians = {"roll_out": round(statistics.median(rolling_out), 1), "relist": round(statistics.median(relisting), 1)}
    print_results(figures, nodes=NODES, pods=NODES * PODS_PER_NODE, admission_p50_ms=medians)


if __name__ == "__main__":
    main()
