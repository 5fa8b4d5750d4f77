import sys

from tests.bed import objects
from tests.bed.nodes import wait_for_pod
from tests.bed.waiting import eventually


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
