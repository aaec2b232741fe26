"""TLS through Caddy. Our site has a file of its own, and a Caddyfile that somebody wrote is never touched."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from witness.admin.service.steps import Step, folder, keep, leave, run, write
from witness.admin.templates import EXAMPLE_HOST, template
from witness.config.schema import NodeSection
from witness.core.errors import LocalError
from witness.system.files import write_atomic

CADDYFILE = Path("/etc/caddy/Caddyfile")
SITE = CADDYFILE.with_name("witness.caddy")

_IMPORT = f"\n# Added by `witness service install`.\nimport {SITE}\n".encode()
_AS_PACKAGED = [b":80 {", b"root * /usr/share/caddy", b"file_server", b"}"]


def site(host: str, node: NodeSection) -> Iterator[Step]:
    if not shutil.which("caddy"):
        raise LocalError(
            "--host needs Caddy, for TLS: run `apt install caddy`. For another proxy, give --name in its place."
        )
    present = CADDYFILE.read_bytes() if CADDYFILE.exists() else b""
    settings = _settings(present)
    if _has_site(settings, host):
        yield keep(f"{CADDYFILE}, which has a site for {host}")
        return
    text = template("Caddyfile").replace(EXAMPLE_HOST, host).replace("127.0.0.1:7916", node.listen)
    yield from folder(SITE.parent)
    yield keep(SITE) if SITE.exists() else write(SITE, text.encode())
    if SITE.exists() and not _has_site(_settings(SITE.read_bytes()), host):
        yield leave(f"Put {host} in the place of the host in {SITE}, and run: systemctl reload caddy")
    if any(line.startswith(b"import") and SITE.name.encode() in line for line in settings):
        yield keep(CADDYFILE)
    elif settings in ([], _AS_PACKAGED):
        yield Step(f"add     `import {SITE}` to {CADDYFILE}", lambda: _save(present + _IMPORT))
    else:
        yield keep(CADDYFILE)
        yield leave(f"Add the line `import {SITE}` to your {CADDYFILE}, and run: systemctl reload caddy")
        return
    yield run("systemctl", "enable", "caddy.service")
    yield run("systemctl", "reload-or-restart", "caddy.service")


def _settings(caddyfile: bytes) -> list[bytes]:
    return [line for line in map(bytes.strip, caddyfile.splitlines()) if line[:1] not in b"#"]


def _has_site(settings: list[bytes], host: str) -> bool:
    return any(re.match(rb"(https://)?%s[\s,{]" % re.escape(host.encode()), line) for line in settings)


def removal() -> Iterator[Step]:
    if CADDYFILE.exists() and _IMPORT in (present := CADDYFILE.read_bytes()):
        yield Step(f"remove  `import {SITE}` from {CADDYFILE}", lambda: _save(present.replace(_IMPORT, b"")))
        if shutil.which("caddy"):
            yield run("systemctl", "try-reload-or-restart", "caddy.service")
    elif SITE.exists() and CADDYFILE.exists() and SITE.name.encode() in CADDYFILE.read_bytes():
        yield leave(
            f"Take the import of {SITE.name} out of your {CADDYFILE}, and run: systemctl reload caddy"
        )


def _save(content: bytes) -> None:
    """It keeps its mode, its owner and links to it."""
    path = CADDYFILE.resolve()
    if not path.exists():
        return write_atomic(path, content)
    status = path.stat()
    return write_atomic(path, content, mode=status.st_mode & 0o777, owner=(status.st_uid, status.st_gid))
