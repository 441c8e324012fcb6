"""Makes a local sandbox's namespaces and files, and stays as its PID 1.

Run by itself, with `OPTION_<name>_<n>` variables. It prints its PID and the inner user
namespace's descriptor, then echoes each line of its input, after ending every other process if the
line is "kill". At the end of input the caller is gone: PID 1 exits, which ends all the rest, and
its parent removes the files. It imports little, because it starts once for every sandbox.
"""

import ctypes
import os
import sys
from _signal import SIG_DFL, SIG_IGN, SIGCHLD, SIGINT, SIGKILL, signal  # type: ignore[import-not-found]

NEWNS, NEWIPC, NEWUSER, NEWPID, NEWNET = 0x20000, 0x8000000, 0x10000000, 0x20000000, 0x40000000
RDONLY, REMOUNT, BIND, RECURSIVE, PRIVATE = 0x1, 0x20, 0x1000, 0x4000, 0x40000
NOSUID_NODEV_NOEXEC = 0xE
PIVOT_ROOT = {"x86_64": 155, "aarch64": 41, "riscv64": 41, "ppc64le": 203, "s390x": 217}
SYSTEM = ("/usr", "/etc", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")
OWN = ("/root", "/home", "/logs", "/opt", "/run", "/var/log", "/var/lib", "/var/cache")
# Root inside may not copy up a folder of the real root's, so these start in the upper layer.
WRITABLE = (
    *(f"/usr/local/{name}" for name in ("bin", "sbin", "lib", "share", "include", "etc")),
    *("/usr/local/lib/node_modules", "/usr/local/share/doc", "/usr/local/share/man/man1"),
    *("/usr/bin", "/usr/lib", "/usr/share", "/etc/profile.d"),
)
libc = ctypes.CDLL(None, use_errno=True)


def check(result: int, what: str) -> None:
    if result < 0:
        raise OSError(f"{what}: {os.strerror(ctypes.get_errno())}")


def mount(source: str, target: str, kind: str = "", flags: int = 0, data: str = "") -> None:
    names = map(os.fsencode, (source, target, kind))
    check(libc.mount(*names, ctypes.c_ulong(flags), os.fsencode(data)), f"mounting {target}")


def bind_read_only(source: str, target: str) -> None:
    mount(source, target, flags=BIND | RECURSIVE)
    locked = os.statvfs(target).f_flag & NOSUID_NODEV_NOEXEC
    mount("", target, flags=BIND | REMOUNT | RDONLY | locked)


def read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def write(path: str, data: bytes = b"") -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "wb") as file:
        file.write(data)


def within(path: str, folder: str) -> bool:
    return (path + "/").startswith(folder.rstrip("/") + "/")


def become_root() -> None:
    uid, gid = os.geteuid(), os.getegid()
    check(libc.unshare(NEWUSER), "making a user namespace")
    write("/proc/self/setgroups", b"deny")
    write("/proc/self/uid_map", b"0 %d 1" % uid)
    write("/proc/self/gid_map", b"0 %d 1" % gid)


class Root:
    """Builds the sandbox's files under `root`, in the scratch folder, which is the current one."""

    def __init__(self, layers: list[str], files: dict[str, bytes]) -> None:
        self.layers, self.files = layers, files
        self.mounts = [
            os.fsdecode(line.split()[4].replace(b"\\040", b" "))
            for line in read("/proc/self/mountinfo").splitlines()
        ]
        self.overlay("/", [])

    def overlay(self, path: str, lowers: list[str]) -> None:
        name = path.replace("%", "%25").replace("/", "%2F")
        saved = [f"{layer}/{name}" for layer in self.layers if os.path.isdir(f"{layer}/{name}")]
        upper, work = f"upper/{name}", f"work/{name}"
        for folder in (upper, work, f"root{path}"):
            os.makedirs(folder, exist_ok=True)
        for wanted in (*WRITABLE, *self.files) if lowers else ():
            if within(wanted, path) and wanted in self.files:
                write(upper + wanted.removeprefix(path), self.files[wanted])
            elif within(wanted, path) and os.path.realpath(wanted) == wanted:
                os.makedirs(upper + wanted.removeprefix(path), exist_ok=True)
        if not saved + lowers:
            mount(upper, f"root{path}", flags=BIND)
            return
        escape = str.maketrans({char: f"\\{char}" for char in "\\,:"})
        lower = ":".join(folder.translate(escape) for folder in saved + lowers)
        folders = f"upperdir={upper.translate(escape)},workdir={work.translate(escape)}"
        # Without `volatile`, each unmount would flush the whole disk.
        mount(
            "overlay", f"root{path}", "overlay", 0, f"lowerdir={lower},{folders},userxattr,volatile"
        )

    def show(self, path: str) -> None:
        """Make a path of the machine's appear at the same place, its changes kept apart."""
        real = os.path.realpath(path)
        if not os.path.isdir(real):
            if not os.path.lexists(f"root{path}"):
                write(f"root{path}")
            bind_read_only(real, f"root{path}")
        elif any(point != real and within(point, real) for point in self.mounts):
            # The kernel allows no overlay on a folder that has mounts beneath it.
            os.makedirs(f"root{path}", exist_ok=True)
            for name in os.listdir(real):
                self.mirror(f"{path}/{name}")
        else:
            self.overlay(path, [real])

    def mirror(self, path: str) -> None:
        if path in self.files:
            write(f"root{path}", self.files[path])
        elif os.path.islink(path):
            if not os.path.lexists(f"root{path}"):
                os.symlink(os.readlink(path), f"root{path}")
        elif os.access(path, os.R_OK):
            self.show(path)

    def arrange(self, shown: list[str], hidden: list[str]) -> None:
        """Apply both lists from the outside in, so that the deepest rule for a path holds."""
        rules = dict.fromkeys(SYSTEM, True)
        for path in SYSTEM:
            self.mirror(path)
        wanted = {os.path.realpath(path): False for path in hidden}
        wanted |= {form: True for path in shown for form in (path, os.path.realpath(path))}
        for path, show in sorted(wanted.items()):
            above = [folder for folder in rules if within(path, folder)]
            visible = bool(above) and rules[max(above, key=len)]
            if show and not visible:
                self.show(path)
            elif visible and not show and path not in rules and os.path.isdir(f"root{path}"):
                mount("tmpfs", f"root{path}", "tmpfs", 0, "mode=755")
            else:
                continue
            rules[path] = show


def make_devices() -> None:
    mount("tmpfs", "root/dev", "tmpfs", 0, "mode=755")
    for name in ("null", "zero", "full", "random", "urandom", "tty"):
        write(f"root/dev/{name}")
        mount(f"/dev/{name}", f"root/dev/{name}", flags=BIND)
    for name in ("pts", "shm"):
        os.mkdir(f"root/dev/{name}")
    mount("devpts", "root/dev/pts", "devpts", 0, "newinstance,ptmxmode=0666")
    os.symlink("pts/ptmx", "root/dev/ptmx")
    for name, target in {"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"}.items():
        os.symlink(f"/proc/self/fd{target}", f"root/dev/{name}")


def start_loopback() -> None:
    import fcntl

    request = b"lo".ljust(16, b"\0") + (0x1).to_bytes(2, sys.byteorder).ljust(24, b"\0")
    fcntl.ioctl(libc.socket(2, 2, 0), 0x8914, request)  # SIOCSIFFLAGS: up
    write("/proc/sys/net/ipv4/ip_unprivileged_port_start", b"0")


def own_files(private: bool) -> dict[str, bytes]:
    path = os.environ["PATH"].replace("'", "'\\''")
    files = {
        "/etc/hosts": os.fsencode(f"127.0.0.1 localhost {os.uname().nodename}\n::1 localhost\n"),
        "/etc/resolv.conf": b"nameserver 127.0.0.53\n",
    }
    if not private:
        files |= {name: read(name) for name in files if os.path.exists(name)}
    # A login shell resets PATH, and python3 would silently be another interpreter.
    return files | {"/etc/profile.d/00-sandbox.sh": os.fsencode(f"export PATH='{path}'\n")}


def build(options: dict[str, list[str]]) -> None:
    private = bool(options.get("private"))
    check(libc.unshare(NEWNS | NEWIPC | NEWNET * private), "making namespaces")
    mount("", "/", flags=RECURSIVE | PRIVATE)
    if private:
        start_loopback()
    Root(options.get("layer", []), own_files(private)).arrange(options["show"], options["hide"])
    for path in (*OWN, "/dev", "/proc", "/tmp", "/var/tmp"):
        os.makedirs(f"root{path}", exist_ok=True)
    for path in ("/tmp", "/var/tmp"):
        os.chmod(f"root{path}", 0o1777)
    make_devices()
    mount("proc", "root/proc", "proc", NOSUID_NODEV_NOEXEC)
    # These go by the real user alone, who may be root.
    for name in {"sys", "sysrq-trigger", "irq", "bus", "fs"}.intersection(os.listdir("/proc")):
        bind_read_only(f"root/proc/{name}", f"root/proc/{name}")
    os.chdir("root")
    check(libc.syscall(PIVOT_ROOT[os.uname().machine], b".", b"."), "pivot_root")
    check(libc.umount2(b".", 2), "detaching the machine's files")
    os.chdir("/")
    os.makedirs(options["workdir"][0], exist_ok=True)


def inner_user_namespace() -> int:
    """A user namespace whose root owns the files, and has no power over mounts or network."""
    (made, tell), (release, hold) = os.pipe(), os.pipe()
    if not (child := os.fork()):
        os.close(hold)
        become_root()
        os.write(tell, b".")
        os.read(release, 1)
        os._exit(0)
    os.close(tell)
    if not os.read(made, 1):
        raise OSError("no second user namespace is allowed")
    namespace = os.open(f"/proc/{child}/ns/user", os.O_RDONLY)
    os.close(hold)
    return namespace


def serve(options: dict[str, list[str]]) -> None:
    pid = int(os.readlink("/proc/self"))  # As the machine numbers it.
    build(options)
    signal(SIGINT, SIG_DFL)
    signal(SIGCHLD, SIG_IGN)  # The kernel reaps orphans.
    os.write(1, b"%d %d\n" % (pid, inner_user_namespace()))
    for line in sys.stdin.buffer:
        if line == b"kill\n" and os.getpid() == 1:
            libc.kill(-1, SIGKILL)
        os.write(1, line)


def start() -> None:
    options: dict[str, list[str]] = {}
    for variable, value in sorted(os.environ.items()):
        if variable.startswith("OPTION_"):
            options.setdefault(variable.split("_")[1], []).append(value)
    scratch = options["scratch"][0]
    os.umask(0o022)
    become_root()
    check(libc.unshare(NEWPID), "making a PID namespace")
    os.mkdir(scratch, 0o700)
    if not os.fork():
        os.chdir(scratch)
        serve(options)
        os._exit(0)
    os.close(1)
    os.wait()
    os.execvp("rm", ["rm", "-rf", "--", scratch])


def main() -> None:
    try:
        start()
    except OSError as error:
        sys.exit(str(error))
