"""A private subtree in each of the host's cgroup hierarchies, removed even if its owner is killed.

Run as a script, this file is the janitor: it waits for its input to close, then removes the folders named.
"""

import contextlib
import os
import secrets
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path("/sys/fs/cgroup")


class Hierarchy(NamedTuple):
    mount_point: Path
    filesystem: str
    options: str
    base: Path  # where our subtree goes


def is_v2():
    return (ROOT / "cgroup.controllers").exists()


def hierarchies():
    own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    found = []
    for line in Path("/proc/self/mounts").read_text().splitlines():
        _, point, filesystem, options = line.split()[:4]
        if filesystem == "cgroup2" and Path(point).is_relative_to(ROOT):
            # On cgroup v2 a group with processes cannot hand controllers down, so ours cannot be the base.
            found.append(Hierarchy(Path(point), filesystem, "rw", Path(point)))
        elif filesystem == "cgroup" and Path(point).is_relative_to(ROOT):
            controllers = next(key for key in own if set(key.split(",")) <= set(options.split(",")))
            base = Path(point + own[controllers])
            options = f"none,{controllers}" if controllers.startswith("name=") else controllers
            found.append(Hierarchy(Path(point), filesystem, options, base if base.is_dir() else Path(point)))
    return found


class Group:
    """One cgroup, at the same place in every hierarchy."""

    def __init__(self, folders):
        self.folders = folders

    def child(self, name):
        for parent in self.folders:
            (parent / name).mkdir()
            if (parent / "cgroup.clone_children").exists():  # v1, where a new cpuset is empty
                for file in ("cpuset.cpus", "cpuset.mems"):
                    if (parent / file).exists():
                        (parent / name / file).write_text((parent / file).read_text())
        return Group([parent / name for parent in self.folders])

    def hand_down_controllers(self):
        if is_v2():
            controllers = (self.folders[0] / "cgroup.controllers").read_text().split()
            (self.folders[0] / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in controllers))

    def limit_memory(self, size):
        files = self._files("memory.limit_in_bytes") + self._files("memory.max")
        assert files, "the host's cgroups lack the memory controller"
        files[0].write_text(str(size))

    def add(self, pid):
        for file in self._files("cgroup.procs"):
            file.write_text(str(pid))

    def pids(self):
        return [int(pid) for pid in self._files("cgroup.procs")[0].read_text().split()]

    def prefix(self):
        """Put before a command, this runs it in the group."""
        script = 'while [ "$1" != -- ]; do echo $$ > "$1" || exit; shift; done; shift; exec "$@"'
        return ["sh", "-c", script, "join", *map(str, self._files("cgroup.procs")), "--"]

    def _files(self, name):
        return [folder / name for folder in self.folders if (folder / name).exists()]


@contextlib.contextmanager
def private_group():
    name = f"cotenant-bed-{secrets.token_hex(4)}"
    bases = Group([hierarchy.base for hierarchy in hierarchies()])
    command = [sys.executable, "-I", __file__, *(base / name for base in bases.folders)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as janitor:
        group = bases.child(name)
        group.hand_down_controllers()
        yield group
    assert janitor.returncode == 0, f"could not remove the cgroups named {name}"


def _remove(tops):
    deadline = time.monotonic() + 60
    while folders := [Path(folder) for top in tops for folder, _, _ in os.walk(top, topdown=False)]:
        if time.monotonic() > deadline:
            sys.exit(f"still in use: {folders[0]}")
        for folder in folders:
            with contextlib.suppress(OSError):
                _empty(folder)
                folder.rmdir()
        time.sleep(0.02)


def _empty(folder):
    if (folder / "freezer.state").exists():
        (folder / "freezer.state").write_text("THAWED")
    for pid in map(int, (folder / "cgroup.procs").read_text().split()):
        if pid:  # 0 stands for a process that we cannot see
            os.kill(pid, signal.SIGKILL)


if __name__ == "__main__":
    sys.stdin.read()
    _remove(sys.argv[1:])
