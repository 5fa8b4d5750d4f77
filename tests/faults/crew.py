"""The daemons under test. Each has its own account, link and wall clock, so each can be harmed and told apart."""

import os
import signal
from contextlib import suppress
from pathlib import Path

from tests.admission.managers import Balancer
from tests.agent.rbac import AGENT_RULES
from tests.bed.processes import Process, free_port
from tests.bed.tools import require, unavailable
from tests.bed.waiting import eventually
from tests.descheduler import rbac as descheduler_rbac
from tests.faults.proxy import Proxy
from tests.manager import rbac as manager_rbac
from tests.manager.rbac import NAMESPACE

LEASE_SECONDS = 4
_RULES = {
    "manager": (manager_rbac.CLUSTER_RULES, manager_rbac.NAMESPACE_RULES),
    "descheduler": (descheduler_rbac.CLUSTER_RULES, descheduler_rbac.NAMESPACE_RULES),
    "agent": (AGENT_RULES, ()),
}


class Member:
    """Named `ROLE-SUFFIX`, as is its service account."""

    def __init__(self, crew, role, suffix, *flags):
        plane, (rules, home_rules) = crew.plane, _RULES[role]
        self.role, self.name = role, f"{role}-{suffix}"
        self.link = crew.proxy.link(f"{crew.seed}/{self.name}")
        self._offset = plane.folder / f"{self.name}.clock"
        self.set_clock(0)
        account = plane.account(self.name, rules, namespace=NAMESPACE, namespace_rules=home_rules)
        env = {
            "KUBERNETES_SERVICE_PORT": str(self.link.port),
            "LD_PRELOAD": _libfaketime(),
            "FAKETIME_TIMESTAMP_FILE": str(self._offset),
            "FAKETIME_CACHE_DURATION": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "FAKETIME_FORCE_MONOTONIC_FIX": "0",
        }
        options = {"account": account, "in_cluster": True, "env": env, "wait": False}
        self.process = plane.daemon(role, "--mode", "enforce", *flags, **options)

    def set_clock(self, seconds):
        """Put this process's wall clock that far from the machine's."""
        draft = self._offset.with_suffix(".new")
        draft.write_text(f"{seconds:+d}\n")
        draft.replace(self._offset)

    def pause(self):
        self.process.send(signal.SIGSTOP)

    def resume(self):
        self.process.send(signal.SIGCONT)

    def kill(self):
        pid = self.process.pid
        self.process.kill()
        for leftover in (f"faketime_shm_{pid}", f"sem.faketime_sem_{pid}"):
            Path("/dev/shm", leftover).unlink(missing_ok=True)

    def footprint(self):
        """Resident MiB and open file descriptors."""
        folder = Path(f"/proc/{self.process.pid}")
        pages = int((folder / "statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / (1 << 20), len(list((folder / "fd").iterdir()))


class Crew:
    """Lasts until the plane's next reset."""

    def __init__(self, plane, seed=0):
        self.plane, self.seed, self.members = plane, seed, {}
        self.proxy = plane.adopt(Proxy(plane))
        self._balancer = plane.adopt(Balancer())
        self._webhook_ports = {}

    def __exit__(self, *_):
        for member in self.members.values():
            member.kill()

    def __getitem__(self, name):
        return self.members[name]

    def add(self, role, suffix, *flags):
        member = self.members[f"{role}-{suffix}"] = Member(self, role, suffix, *flags)
        self.plane.adopt(self)
        return member

    def add_manager(self, suffix):
        port, url = free_port(), f"https://127.0.0.1:{self._balancer.server_address[1]}"
        self._webhook_ports[f"manager-{suffix}"] = port
        self.take_out_of_service(None)
        flags = ["--webhook-url", url, "--webhook-listen", f"127.0.0.1:{port}", "--lease-seconds", LEASE_SECONDS]
        return self.add("manager", suffix, *flags)

    def take_out_of_service(self, manager):
        """As a Service does with a pod that fails its readiness probe. None puts all back."""
        self._balancer.ports = [
            port for name, port in self._webhook_ports.items() if self.members.get(name) is not manager or not manager
        ]

    def of_role(self, role):
        return [member for member in self.members.values() if member.role == role]

    def other_than(self, member):
        return next(each for each in self.of_role(member.role) if each is not member)

    def leader(self, role):
        return eventually(lambda: next(filter(leads, self.of_role(role)), None), f"a leading {role}")


def leads(member):
    with suppress(OSError):
        return member.process.metric("cotenant_leader") == 1
    return False


class SmallDisk:
    """A tmpfs that exists only in a mount namespace of its own, and is reached through the process that holds it."""

    def __init__(self, plane):
        require("unshare", root=True)
        mount = plane.folder / "small-disk"
        mount.mkdir()
        script = 'mount -t tmpfs -o size=1m tmpfs "$0" && mkdir "$0/state" && exec sleep infinity'
        command = ["unshare", "--mount", "--propagation", "private", "sh", "-c", script, mount]
        holder = plane.adopt(Process(command, plane.new_log("disk")))
        self._root = Path(f"/proc/{holder.pid}/root{mount}")
        self.folder = self._root / "state"
        holder.wait_until(self.folder.is_dir, "the disk to be mounted")

    def fill(self):
        with suppress(OSError), (self._root / "ballast").open("ab", buffering=0) as ballast:
            for _ in range(512):
                ballast.write(bytes(4096))

    def free(self):
        (self._root / "ballast").unlink()


def _libfaketime():
    found = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
    return str(found) if found else unavailable("libfaketime is not installed; .ci/run lists the packages")
