"""Asking a domain which citizen it stands behind. The registry's word for it is not taken."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from witness.core.encoding import printable
from witness.core.errors import Invalid, Outage
from witness.core.jsontext import load_object
from witness.f916.citizens import THUMBPRINT, key_history
from witness.seal.network import Network
from witness.seal.policy import Policy
from witness.seal.record import whole_record
from witness.system.dns import read_domain
from witness.system.http import Http, Request
from witness.verify.bundle import Bundle
from witness.verify.fetch import Fetcher
from witness.verify.record import Record
from witness.verify.run import examine

MAX_DOMAINS = 20  # of those that a dossier lists
MAX_WELL_KNOWN = 16 << 10

_TXT = re.compile(rf"v=1;\s*h=([A-Za-z0-9_-]{{2,32}});\s*k=({THUMBPRINT});?")


@dataclass(frozen=True, slots=True)
class Binding:
    holds: bool | None  # None if the domain could not be asked
    text: str


async def survey(domains: Sequence[str], policy: Policy, network: Network) -> dict[str, Binding]:
    """Ask these domains, or those that the dossier lists."""
    with TemporaryDirectory(prefix="witness-seal-") as folder:
        fetcher = Fetcher(network.remote(policy.url), Bundle.create(Path(folder), policy.url, policy.handle))
        await fetcher.dossier(policy.handle)
        await fetcher.bridges(policy.trust)
        run = examine(fetcher.bundle.files(), policy.trust)
        run.report.within(Path(folder))
    record, _ = whole_record(run, policy.handle)
    found = {}
    listed = [] if domains else [str(each.get("domain")) for each in record.listed("bindings")]
    for name in domains or listed[:MAX_DOMAINS]:
        try:
            found[name] = await check_binding(read_domain(name), record, network)
        except (Outage, Invalid) as error:
            found[name] = Binding(None, str(error))
    for name in listed[MAX_DOMAINS:]:
        found.setdefault(
            name, Binding(None, f"not asked, as over {MAX_DOMAINS} are listed. Name it to ask it")
        )
    return found


async def check_binding(domain: str, record: Record, network: Network) -> Binding:
    """Raises `Outage` where a source that would decide does not answer."""
    handle, active = record.handle, key_history(record.events).active
    where = f"the TXT record at _1f916.{domain}"
    matches = (_TXT.fullmatch(record.strip()) for record in await network.dns.txt(f"_1f916.{domain}"))
    # The first record that parses decides, and HTTPS cannot overrule it.
    claim: tuple[object, ...] | None = next((match.groups() for match in matches if match), None)
    if not claim:
        where = f"https://{domain}/.well-known/1f916"
        try:
            claim = await _well_known(where, network.public_http)
        except Invalid as error:
            return Binding(False, f"{domain} has no TXT record, and {error}")
        except Outage as error:
            raise Outage(f"{domain} has no TXT record, and {where}: {error}") from None
    named, key = claim
    if not isinstance(named, str) or named.lower() != handle.lower():
        return Binding(False, f"{where} names {printable(named, 40)}, not {handle}")
    if not isinstance(key, str) or key not in active:
        return Binding(False, f"{where} names {printable(key, 50)}, which is not an active key of {handle}")
    return Binding(True, f"{where} names {handle} and the active key {key}")


async def _well_known(url: str, http: Http) -> tuple[object, object]:
    response = await http.fetch(Request(url, redirects=False), MAX_WELL_KNOWN)
    if response.status == 429 or response.status >= 500:
        raise Outage(f"it answered HTTP {response.status}")
    if response.status != 200:
        raise Invalid(f"{url} answered HTTP {response.status}")
    document = load_object(response.body, url)
    if document.get("v") != 1 or document["v"] is True:
        raise Invalid(f'{url} does not say "v": 1')
    return document.get("h"), document.get("k")
