"""Real nodes: kubelet, containerd, runc and the bridge CNI, each node in its own namespaces and cgroup.

The nodes hang on a bridge in one more network namespace, the switch. Relays join that to the control plane.
"""

import functools
import os
import shutil
import socket
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.bed import cgroups, node_config
from tests.bed.control_plane import SERVICE_ADDRESS, SWITCH_ADDRESS
from tests.bed.daemons import run
from tests.bed.image import write_busybox_image
from tests.bed.objects import is_ready, manifest
from tests.bed.processes import Process, free_port
from tests.bed.relay import Relay, socket_in
from tests.bed.tools import RUNTIME, bundle, require, tool
from tests.bed.waiting import eventually

GIB = 1 << 30
PROGRAMS = ("containerd", "ctr", "kubelet", "ip", "iptables", "nsenter", "unshare", "setpriv", "busybox")
_NAMESPACES = ["--cgroup", "--net", "--mount", "--uts", "--ipc", "--pid"]


@contextmanager
def real_nodes(plane, count=1, *, memory=2 * GIB, kubelet=None):
    """Ready nodes named n1, n2 and so on.

    `memory` is each node's size in bytes, or None for the host's. `kubelet` holds KubeletConfiguration fields.
    """
    require(*PROGRAMS, root=True)
    with ExitStack() as stack:
        folder = Path(tempfile.mkdtemp(prefix="nodes-", dir=plane.folder))
        stack.callback(shutil.rmtree, folder)
        image = write_busybox_image(folder / "busybox.tar")
        group = stack.enter_context(cgroups.private_group())
        switch = _start_switch(plane, stack)
        nodes = [Node(plane, number, folder, stack) for number in range(1, count + 1)]
        for node in nodes:
            node.boot(group.child(node.name), memory)
            node.connect(switch, [other for other in nodes if other is not node])
            node.start_runtime(image)
            node.start_kubelet(**(kubelet or {}))
        for node in nodes:
            node.wait_ready()
        yield nodes


def _start_switch(plane, stack):
    command = ["unshare", "--net", "sh", "-c", "echo unshared; exec sleep infinity"]
    switch = stack.enter_context(Process(command, plane.new_log("switch")))
    switch.wait_until(lambda: "unshared" in switch.output(), "its network namespace")
    _ip(
        switch.pid,
        "link set lo up",
        "link add switch up type bridge",
        f"address add {SWITCH_ADDRESS}/24 dev switch",
        f"address add {SERVICE_ADDRESS}/32 dev switch",
    )
    stack.enter_context(Relay(socket_in(switch.pid), (SERVICE_ADDRESS, 443), ("127.0.0.1", plane.port)))
    stack.callback(plane.tunnel_socket.unlink, missing_ok=True)
    into_switch = functools.partial(socket_in, switch.pid)
    stack.enter_context(Relay(socket.socket(socket.AF_UNIX), str(plane.tunnel_socket), new_socket=into_switch))
    return switch


def _ip(pid, *commands):
    run(["nsenter", f"--target={pid}", "--net", tool("ip"), "-batch", "-"], input="\n".join(commands) + "\n")


class Node:
    def __init__(self, plane, number, parent_folder, stack):
        self.name = f"n{number}"
        self.address = f"10.210.0.{10 + number}"
        self.pod_cidr = f"10.211.{number}.0/24"
        self.folder = parent_folder / self.name
        self._plane, self._stack = plane, stack
        self._kubelet_settings = {}

    def boot(self, group, memory):
        for name in ("lib", "log", "cni"):
            (self.folder / name).mkdir(parents=True)
        mounts = (f"{each.mount_point} {each.filesystem} {each.options}\n" for each in cgroups.hierarchies())
        self._write("cgroup-mounts", "".join(mounts))
        if memory:
            group.limit_memory(memory)
            self._write("meminfo", node_config.meminfo(memory))
        unshare = ["unshare", *_NAMESPACES, "--fork", "--kill-child", "--mount-proc"]
        command = [*group.prefix(), *unshare, "sh", Path(__file__).with_name("node_init.sh"), self.name, self.folder]
        init = self._stack.enter_context(Process(command, self._plane.new_log(f"{self.name}-init"), forks=True))
        init.wait_until((self.folder / "booted").exists, "the node to boot")
        self.pid = init.pid
        self.cgroup, self._system = group, group.child("system.slice")
        for pid in group.pids():
            self._system.add(pid)
        group.hand_down_controllers()

    def connect(self, switch, others):
        _ip(
            switch.pid,
            f"link add {self.name} up master switch type veth peer name eth0 netns {self.pid}",
            f"route add {self.pod_cidr} via {self.address}",
        )
        _ip(
            self.pid,
            "link set lo up",
            "link set eth0 up",
            f"address add {self.address}/24 dev eth0",
            f"route add default via {SWITCH_ADDRESS}",
            *(f"route add {other.pod_cidr} via {other.address}" for other in others),
        )
        api_server = ("127.0.0.1", self._plane.port)  # the same inside, so that every kubeconfig works there
        self._stack.enter_context(Relay(self.socket(), api_server, api_server))

    def start_runtime(self, image):
        self._write("cni/10-bed.conflist", node_config.cni(self.pod_cidr))
        config = self._write("containerd.toml", node_config.containerd(self.folder))
        path = os.pathsep.join([f"{bundle(RUNTIME)}/bin", os.environ["PATH"], "/usr/sbin", "/sbin"])
        containerd = self.spawn([tool("containerd"), "--config", config], env={"PATH": path})
        containerd.wait_until(lambda: "successfully booted" in containerd.output(), "containerd to serve")
        self.import_image(image)

    def import_image(self, archive):
        """Load a docker-archive or OCI tar file."""
        self.run([tool("ctr"), "--namespace=k8s.io", "images", "import", archive], timeout=600)

    def start_kubelet(self, **settings):
        """`settings` are KubeletConfiguration fields, and hold for later starts too."""
        self._kubelet_settings |= settings
        if not self._plane.api.find("Node", self.name):
            self._plane.api.create(manifest("v1", "Node", self.name, spec={"podCIDR": self.pod_cidr}))
        config = node_config.kubelet(self.folder, self.address, self._plane.cert_file, self._kubelet_settings)
        options = ["--config", self._write("kubelet.json", config), "--kubeconfig", self._plane.kubeconfig]
        self.kubelet = self.spawn([tool("kubelet"), *options, "--node-ip", self.address])

    def restart_kubelet(self, **settings):
        self.kubelet.kill()
        self.start_kubelet(**settings)
        self.wait_ready()

    def wait_ready(self):
        def ready():
            # After a restart the Node still says Ready. This line follows the setting up of cgroups.
            started = "Starting Kubelet Plugin Manager" in self.kubelet.output()
            return started and is_ready(self._plane.api.get("Node", self.name))

        self.kubelet.wait_until(ready, f"{self.name} to be Ready")

    def prefix(self):
        """Put before a command, this runs it on the node, as a system service. It sees the host's programs."""
        return [*self._system.prefix(), "nsenter", f"--target={self.pid}", *_NAMESPACES, f"--wdns={Path.cwd()}"]

    def run(self, command, **options):
        return run([*self.prefix(), *command], **options)

    def spawn(self, command, *, pod=None, **options):
        """Start a host program on the node, or in a pod. It ends with the node."""
        log = self._plane.new_log(f"{self.name}-{Path(command[0]).name}")
        prefix = self.pod_prefix(pod) if pod else self.prefix()
        return self._stack.enter_context(Process([*prefix, *command], log, forks=True, **options))

    def daemon(self, command, *arguments, **options):
        """Like ControlPlane.daemon, on this node."""
        return self._plane.daemon(command, *arguments, prefix=self.prefix(), new_socket=self.socket, **options)

    def path(self, path):
        """A file as the node sees it, such as /sys/fs/cgroup/cpu/kubepods, for use from outside."""
        return Path(f"/proc/{self.pid}/root") / Path(path).relative_to("/")

    def socket(self):
        return socket_in(self.pid)

    def forward(self, address, port):
        """A port on the host's loopback that leads to that address, as seen from the node."""
        local = free_port()
        self._stack.enter_context(Relay(socket.socket(), ("127.0.0.1", local), (address, port), self.socket))
        return local

    def start_pod(self, pod):
        """Create the pod, bound to this node, and return it once Ready."""
        return wait_for_pod(
            self._plane.api, self._plane.api.create(pod | {"spec": pod["spec"] | {"nodeName": self.name}})
        )

    def cgroup_of(self, pod, controller="cpu", *, container=False):
        """The cgroup folder of a pod, or of its first container. `controller` matters only on cgroup v1."""
        root = cgroups.ROOT if cgroups.is_v2() else cgroups.ROOT / controller
        return self.path(root / _cgroup_name(pod, container))

    def pod_prefix(self, pod):
        """Put before a host program, this runs it in a Ready pod's network and its first container's cgroups."""
        group = cgroups.Group([folder / _cgroup_name(pod, container=True) for folder in self.cgroup.folders])
        return [*group.prefix(), "nsenter", f"--target={group.pids()[0]}", "--net", "--pid"]

    def run_in_pod(self, pod, command, **options):
        return run([*self.pod_prefix(pod), *command], **options)

    def _write(self, name, text):
        (self.folder / name).write_text(text)
        return self.folder / name


def wait_for_pod(api, pod):
    """The pod as it is once Ready."""

    def ready():
        current = api.get("Pod", pod["metadata"]["name"], pod["metadata"].get("namespace", "default"))
        assert is_ready(current) and current["status"].get("podIP"), current["status"]
        return current

    return eventually(ready, f"pod {pod['metadata']['name']} to be Ready", timeout=120)


def _cgroup_name(pod, container):
    status = pod["status"]
    tier = "" if status["qosClass"] == "Guaranteed" else status["qosClass"].lower()
    container_id = status["containerStatuses"][0]["containerID"].partition("://")[2] if container else ""
    return Path("kubepods", tier, f"pod{pod['metadata']['uid']}", container_id)
