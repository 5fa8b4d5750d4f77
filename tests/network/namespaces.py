"""Network namespaces that live as long as a thread of this process, so that none can be left behind."""

import ctypes
import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CLONE_NEWNET = 0x40000000


def _enter(pid):
    libc = ctypes.CDLL(None, use_errno=True)
    if pid is None:
        failed = libc.unshare(CLONE_NEWNET)
    else:
        with Path(f"/proc/{pid}/ns/net").open("rb") as namespace:
            failed = libc.setns(namespace.fileno(), CLONE_NEWNET)
    if failed:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


class Namespace:
    """Whatever `call` runs is inside, with the sockets that it opens and the programs that it starts."""

    def __init__(self, pid=None):
        """A new namespace, or that of a process."""
        self._thread = ThreadPoolExecutor(1, initializer=_enter, initargs=(pid,))  # if that fails, it takes no work
        self.id = self.call(threading.get_native_id)
        if pid is None:
            self.sysctl("ipv6/conf/default/accept_dad", 0)
            self.sysctl("ipv6/conf/all/accept_dad", 0)
            self.ip("link set lo up")

    def call(self, function, *args, **options):
        return self._thread.submit(function, *args, **options).result()

    def run(self, *command, script=None):
        done = self.call(subprocess.run, command, input=script, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, f"{' '.join(command)}: {done.stderr}\n{script or ''}"
        return done.stdout

    def ip(self, *lines):
        return self.run("ip", "-batch", "-", script="\n".join(lines))

    def tc(self, *lines):
        return self.run("tc", "-batch", "-", script="\n".join(lines))

    def nft(self, *lines):
        return self.run("nft", "-f", "-", script="\n".join(lines) + "\n")

    def sysctl(self, name, value):
        self.call(Path(f"/proc/sys/net/{name}").write_text, str(value))

    def close(self):
        self._thread.shutdown()
