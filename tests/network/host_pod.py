"""A hostNetwork pod: a cgroup with one container, and sockets that belong to it."""

import contextlib
import os
import subprocess

from cotenant.host.layout import Layout
from tests.bed.cgroups import Group
from tests.bed.waiting import eventually
from tests.network.bed import local_pod
from tests.network.traffic import socket_opened_under


class HostNetworkPod:
    def __init__(self, hierarchy):
        top = f"cotenant-test-{os.getpid()}"
        self.cgroup = f"{top}/pod"
        self.container = hierarchy / self.cgroup / "container"
        self.processes = []
        is_v1 = hierarchy.name == "net_cls"
        self.layout = Layout(str(hierarchy.parent), 1, top) if is_v1 else Layout(str(hierarchy), 2, top, str(hierarchy))

    def described(self, qos, **fields):
        return local_pod("host", qos, "10.1.0.2", host_network=True, cgroup=self.cgroup, **fields)

    def open_socket(self, node):
        """A process in the container keeps it open too, as a running pod's would."""
        group = Group([self.container])
        opened = node.call(socket_opened_under, group.prefix())
        self.processes.append(subprocess.Popen([*group.prefix(), "sleep", "600"], pass_fds=[opened.fileno()]))
        eventually(lambda: self.processes[-1].pid in group.pids(), "the process to join the container")
        return opened


@contextlib.contextmanager
def host_network_pod(hierarchy):
    pod = HostNetworkPod(hierarchy)
    pod.container.mkdir(parents=True)
    try:
        yield pod
    finally:
        for process in pod.processes:
            process.kill()
            process.wait()
        for folder in (pod.container, *pod.container.parents[:2]):
            folder.rmdir()
