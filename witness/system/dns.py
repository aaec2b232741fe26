"""Looking names up, through dnspython. Answers are as trustworthy as the resolver: DNSSEC is not checked."""

import re
from typing import TYPE_CHECKING, Any

from witness.core.encoding import quoted
from witness.core.errors import Invalid, Outage
from witness.system.clock import span

if TYPE_CHECKING:
    from dns.asyncresolver import Resolver

_DOMAIN = re.compile(r"([a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}")
_MAX_DOMAIN = 230  # leaves room for a label in front, within the 253 of a whole name


def read_domain(value: object) -> str:
    """A domain in its one spelling: lower case, ASCII, no trailing dot."""
    typed = value.strip().removesuffix(".") if isinstance(value, str) else ""
    try:  # the time that IDNA takes grows with the square of the length
        domain = typed.encode("idna").decode() if len(typed) <= _MAX_DOMAIN else ""
    except UnicodeError:
        domain = ""
    if len(domain) > _MAX_DOMAIN or not _DOMAIN.fullmatch(domain.lower()):
        raise Invalid(f'a domain is a bare name like "example.org", not {quoted(value)}')
    return domain.lower()


class Dns:
    """Asks the system's name servers, or the one at `server`.

    A name without such records gives an empty list. Getting no answer raises `Outage`.
    """

    def __init__(self, server: tuple[str, int] | None = None, deadline: float = 10.0) -> None:
        self._server = server
        self._deadline = deadline

    async def txt(self, name: str) -> list[str]:
        """Each TXT record, with its strings joined."""
        records = await self._ask(name, "TXT")
        return [b"".join(record.strings).decode(errors="replace") for record in records]

    async def addresses(self, name: str) -> list[str]:
        return [record.address for kind in ("A", "AAAA") for record in await self._ask(name, kind)]

    async def _ask(self, name: str, kind: str) -> list[Any]:
        from dns import exception, resolver

        try:
            return list(await self._resolver().resolve(name, kind, search=False, lifetime=self._deadline))
        except (resolver.NXDOMAIN, resolver.NoAnswer):
            return []
        except exception.Timeout:
            problem = f"no answer within {span(self._deadline)}"
        except resolver.NoResolverConfiguration:
            problem = "this machine has no name server configured"
        except resolver.NoNameservers:
            problem = "the name server failed or refused to answer"
        except (exception.DNSException, UnicodeError):
            problem = "the name or the answer is malformed"
        raise Outage(f"looking up {kind} for {quoted(name)}: {problem}")

    def _resolver(self) -> "Resolver":
        """A new one each time, so that a daemon follows changes to resolv.conf."""
        from dns.asyncresolver import Resolver

        resolver = Resolver(configure=self._server is None)
        if self._server:
            resolver.port = self._server[1]
            resolver.nameservers = [self._server[0]]
        return resolver
