import contextlib
import json
import os
import re
import sys
import tempfile
from pathlib import Path

import pytest

from tests.bed import objects
from tests.bed.nodes import PROGRAMS, wait_for_pod
from tests.bed.processes import Process
from tests.bed.tools import REPOSITORY, require
from tests.bed.waiting import eventually, eventually_equal


def test_pods_on_two_small_nodes_reach_each_other_and_the_api_server(plane, api, nodes):
    first, second = nodes
    limits = {"cpu": "200m", "memory": "64Mi"}
    serve = "echo hello > /tmp/index.html; exec httpd -f -p 80 -h /tmp"
    server = api.create(objects.pod("server", node=first.name, script=serve, limits=limits))
    client = second.start_pod(
        objects.pod("client", host_command=[sys.executable, "-c", "import signal; signal.pause()"])
    )
    server = wait_for_pod(api, server)

    fetch = ["wget", "-qO-", server["status"]["podIP"]]
    assert eventually(lambda: plane.kubectl("exec", "client", "--", *fetch).stdout) == "hello\n"
    dial = "import socket; print(socket.create_connection(('10.96.0.1', 443)).getsockname()[0])"
    assert second.run_in_pod(client, [sys.executable, "-c", dial]).stdout.strip() == client["status"]["podIP"]
    assert api.get("Node", first.name)["status"]["capacity"]["memory"] == "2Gi"

    first.restart_kubelet()

    folder = first.cgroup_of(server, "memory")
    limit = next(file for file in (folder / "memory.max", folder / "memory.limit_in_bytes") if file.exists())
    assert first.run(["hostname"]).stdout == "n1\n"
    assert int(limit.read_text()) == 64 << 20


DOOMED_RUN = """
import json, signal
from tests.bed import objects
from tests.bed.control_plane import ControlPlane
from tests.bed.nodes import real_nodes

with ControlPlane() as plane, real_nodes(plane) as (node,):
    node.start_pod(objects.pod("sleeper"))
    print(json.dumps([str(folder.parent) for folder in node.cgroup.folders]), flush=True)
    signal.pause()
"""


def processes_mentioning(text):
    found = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            found += [file.parent.name] * (os.fsencode(text) in file.read_bytes())
    return found


@pytest.mark.root
@pytest.mark.real_nodes
def test_a_killed_run_leaves_no_process_or_cgroup():
    require(*PROGRAMS, "kube-apiserver", root=True)
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-c", DOOMED_RUN]
        with Process(command, Path(scratch, "run.log"), env={"TMPDIR": scratch}, cwd=REPOSITORY) as doomed:
            report = doomed.wait_until(lambda: re.search(r'^\[".*\]$', doomed.output(), re.MULTILINE), "a pod to run")
            groups = [Path(folder) for folder in json.loads(report[0])]
            assert all(group.is_dir() for group in groups)
            assert processes_mentioning(scratch)

        eventually_equal(lambda: [group for group in groups if group.exists()], [])
        eventually_equal(lambda: processes_mentioning(scratch), [])
