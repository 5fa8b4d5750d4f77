"""Runs a command as root on Debian's kernel with cgroup v2, under qemu: python -m tests.bed.emulator COMMAND...

The guest sees this machine's files read-only, has its own /tmp and /run, and has no network.
Emulation is slow: use it for what the kernel accepts and does, never for timing.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.bed.daemons import run
from tests.bed.image import static_busybox
from tests.bed.processes import DIE_WITH_PARENT
from tests.bed.tools import CACHE, REPOSITORY, Unavailable, locked, require, tool, unavailable

_MODULES = ("virtio_pci", "9pnet_virtio", "9p")
_NETWORK_MODULES = ("veth", "bridge", "br_netfilter", "vxlan", "ifb", "sch_htb", "sch_ingress", "cls_u32", "act_mirred")
_NETWORK_MODULES += ("crc32c_generic", "nf_tables", "nft_socket", "nft_limit", "nft_masq", "nft_chain_nat")
_MOUNT_9P = "mount -t 9p -o trans=virtio,version=9p2000.L,msize=512000"
_INIT = f"""\
#!/busybox sh
/busybox mkdir -p /bin /root /work
/busybox --install -s /bin
for module in /modules/*; do insmod "$module"; done
{_MOUNT_9P},ro,cache=loose root /root
{_MOUNT_9P} work /work
mount -t proc proc /root/proc
mount -t sysfs sysfs /root/sys
mount -t cgroup2 cgroup2 /root/sys/fs/cgroup
echo +cpu +cpuset +io +memory +pids > /root/sys/fs/cgroup/cgroup.subtree_control
mount -t devtmpfs devtmpfs /root/dev
mount -t tmpfs tmpfs /root/run
mount -t tmpfs tmpfs /root/tmp
ip link set lo up
sh /work/command
echo $? > /work/status
poweroff -f
"""


def emulate(command, *, memory_mib=1024, timeout=1200):
    """Run the command in the current folder, with its output on ours, and return its exit code."""
    require("qemu-system-x86_64")
    kernel = _kernel()
    with tempfile.TemporaryDirectory(prefix="cotenant-qemu-") as work:
        Path(work, "command").write_text(_script(command))
        qemu = [tool("qemu-system-x86_64"), "-accel", "tcg", "-smp", "2", "-m", str(memory_mib), "-no-reboot"]
        qemu += ["-nodefaults", "-nic", "none", "-display", "none", "-serial", "stdio"]
        qemu += ["-kernel", kernel / "vmlinuz", "-initrd", _initramfs(kernel, Path(work))]
        qemu += ["-append", "console=ttyS0 loglevel=1 panic=-1 mitigations=off cryptomgr.notests"]
        qemu += ["-virtfs", "local,path=/,mount_tag=root,security_model=none,readonly=on,multidevs=remap"]
        qemu += ["-virtfs", f"local,path={work},mount_tag=work,security_model=none"]
        subprocess.run([*DIE_WITH_PARENT, *qemu], stdin=subprocess.DEVNULL, timeout=timeout, check=True)
        status = Path(work, "status")
        assert status.exists(), "the guest stopped before the command ended"
        return int(status.read_text())


def load_network_modules():
    """For tests inside the guest, which boots without them."""
    if " / 9p " not in Path("/proc/mounts").read_text():
        unavailable("runs only in the emulated machine")
    for module in sorted((CACHE / "kernel" / "network-modules").iterdir()):
        result = run([static_busybox(), "insmod", module], check=False)
        # Either it is loaded already, or it is a faster variant for a CPU that the guest does not have.
        assert result.returncode == 0 or re.search("File exists|No such device", result.stderr), result.stderr


def _script(command):
    variables = {"PATH": os.environ["PATH"], "HOME": Path.home(), "CI": os.environ.get("CI", ""), "NO_COLOR": 1}
    variables |= {"PYTHONDONTWRITEBYTECODE": 1, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1}
    inside = f"cd {shlex.quote(str(Path.cwd()))} && exec {shlex.join(map(str, command))}"
    start = ["chroot", ".", "/usr/bin/env", *(f"{k}={v}" for k, v in variables.items()), "/bin/sh", "-c", inside]
    lines = []
    if REPOSITORY.is_relative_to("/tmp"):  # the guest's own /tmp would hide it
        source, target = (shlex.quote(f"{top}{REPOSITORY}") for top in ("/host", "/root"))
        lines += [f"mkdir -p /host {target}", "mount -o bind /root /host", f"mount -o bind {source} {target}"]
    # After a plain chroot, entering a mount namespace would lead back to the initramfs.
    return "\n".join([*lines, "cd /root", "mount -o move . /", shlex.join(start)])


def _kernel():
    """A folder with vmlinuz and the modules that mount the host's files, named in loading order."""
    folder = CACHE / "kernel"
    with locked("kernel"):
        if not all((folder / name).exists() for name in ("vmlinuz", "network-modules")):
            with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
                _unpack_kernel(Path(scratch), folder)
    return folder


def _unpack_kernel(scratch, folder):
    depends = run([tool("apt-cache"), "depends", "linux-image-amd64"], check=False).stdout
    package = re.search(r"Depends: (linux-image-(\S+))", depends)
    if not package:
        unavailable("needs Debian's package linux-image-amd64; on Debian, run apt-get update")
    print(f"Unpacking {package[1]} into {folder}", file=sys.stderr)
    run([tool("apt-get"), "download", package[1]], cwd=scratch, timeout=600)
    run([tool("dpkg"), "--extract", next(scratch.glob("*.deb")), scratch], timeout=600)
    if not (scratch / "lib").exists():
        (scratch / "lib").symlink_to("usr/lib")
    run([tool("depmod"), "--basedir", scratch, package[2]])
    options = ["--dirname", scratch, "--set-version", package[2], "--show-depends", "--all"]
    for name, wanted in (("modules", _MODULES), ("network-modules", _NETWORK_MODULES)):
        modules = re.findall(r"^insmod (\S+)", run([tool("modprobe"), *options, *wanted]).stdout, re.MULTILINE)
        (folder / name).mkdir(parents=True, exist_ok=True)
        for index, module in enumerate(dict.fromkeys(modules)):
            shutil.copy(module, folder / name / f"{index:02}-{Path(module).name}")
    (scratch / "boot" / f"vmlinuz-{package[2]}").rename(folder / "vmlinuz")


def _initramfs(kernel, work):
    root = work / "initramfs"
    shutil.copytree(kernel / "modules", root / "modules")
    shutil.copy(static_busybox(), root / "busybox")
    (root / "init").write_text(_INIT)
    (root / "init").chmod(0o755)
    run(["sh", "-c", "find . | ./busybox cpio -o -H newc > ../initrd"], cwd=root)
    return work / "initrd"


if __name__ == "__main__":
    try:
        sys.exit(emulate(sys.argv[1:]) if sys.argv[1:] else __doc__)
    except Unavailable as error:
        sys.exit(str(error))
