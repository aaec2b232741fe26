"""A machine of the test's own: a root folder with its own /etc, /var and /opt, and this one's programs.

Each command runs in a chroot, in a mount namespace that ends with it. All that it borrows is read-only.
"""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.command import Result
from tests.support.outside import ROOT, lacking, program

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"

# No systemd runs. What only changes files goes to the real systemctl, and the rest is noted.
_SYSTEMCTL = """#!/bin/sh
echo "$*" >> /run/systemctl.log
for unit; do :; done
case "$1" in
enable | is-enabled) exec /usr/bin/systemctl --root=/ "$@" ;;
disable) rm -f "/run/active-$unit"; exec /usr/bin/systemctl --root=/ disable "$unit" ;;
start | restart | reload-or-restart) touch "/run/active-$unit" ;;
is-active | reload) test -e "/run/active-$unit" ;;
esac
"""


class Machine:
    def __init__(self, root):
        if subprocess.run([program("unshare"), "--mount", "true"], capture_output=True).returncode:
            lacking("root, for a mount namespace")
        for name in ("systemctl", "useradd", "runuser"):
            program(name)
        self.root = root
        for name in ("etc/systemd/system", "run/systemd/system", "var/lib", "opt", "dev", "tmp", "local/bin"):
            (root / name).mkdir(parents=True)
        (root / "tmp").chmod(0o1777)
        for name in ("bin", "sbin", "lib", "lib64"):
            (root / name).symlink_to(f"usr/{name}")
        self.write("/etc/passwd", "root:x:0:0::/root:/bin/sh\n")
        self.write("/etc/group", "root:x:0:\n")
        self.write("/etc/pam.d/runuser", "auth sufficient pam_rootok.so\nsession required pam_permit.so\n")
        self.write("/local/bin/systemctl", _SYSTEMCTL, 0o755)
        self._borrowed = {Path("/usr"), ROOT, Path(sys.prefix), Path(sys.base_prefix)}
        for path in self._borrowed:
            self.at(path).mkdir(parents=True, exist_ok=True)
        for name in ("null", "urandom"):
            (root / "dev" / name).touch()

    def at(self, path):
        return self.root / str(path).lstrip("/")

    def write(self, path, text, mode=0o644):
        self.at(path).parent.mkdir(parents=True, exist_ok=True)
        self.at(path).write_text(text)
        self.at(path).chmod(mode)

    def add_program(self, name):
        shutil.copy(program(name), self.at("/local/bin"))

    def with_witness(self):
        """The code under test, where pip would put it."""
        self.at("/opt/witness").symlink_to(sys.prefix)
        return self

    def words(self, script, env=None):
        root = shlex.quote(str(self.root))
        mounts = [
            f"mount --bind -o ro {path} {root}{path}"
            for path in map(shlex.quote, sorted(map(str, self._borrowed)))
        ]
        mounts += [f"mount --bind /dev/{name} {root}/dev/{name}" for name in ("null", "urandom")]
        mounts += [f"mount --bind {root}/local {root}/usr/local"]
        variables = {"PATH": PATH, "PYTHONPATH": ROOT, "LANG": "C.UTF-8"} | (env or {})
        inside = ["env", "-i", *(f"{name}={value}" for name, value in variables.items()), "sh", "-ec", script]
        entering = shlex.join(["exec", program("chroot"), str(self.root), *inside])
        return ["unshare", "--mount", "--propagation=private", "sh", "-ec", "\n".join([*mounts, entering])]

    def __call__(self, script, env=None):
        done = subprocess.run(self.words(script, env), capture_output=True, text=True, timeout=170)
        return Result(done.returncode, done.stdout, done.stderr)

    def ok(self, script, env=None):
        result = self(script, env)
        assert result.code == 0, result.out + result.err
        return result.out

    def told(self):
        """What systemd has been told since the last call."""
        log = self.at("/run/systemctl.log")
        lines = log.read_text().splitlines() if log.exists() else []
        log.unlink(missing_ok=True)
        return [line for line in lines if not line.startswith("is-")]

    def files(self, *folders):
        """The mode, the owner and the content of each."""
        return {
            f"/{path.relative_to(self.root)}": (
                *(path.lstat()[field] for field in (0, 4, 5)),
                path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes(),
            )
            for folder in folders or ("/etc", "/var", "/local")
            for path in self.at(folder).rglob("*")
        }
