"""What the witness network asks a witness to say of itself: its keys, its URLs, its lists and how it is run."""

from contextlib import suppress
from urllib.parse import urlsplit

from witness.config.network import AboutSection
from witness.config.schema import Config
from witness.core.errors import LocalError
from witness.core.jsontext import Json
from witness.intake import subtrees
from witness.keys import bastion
from witness.report import overview
from witness.runtime.context import Context
from witness.system.urls import origin_of

_NETWORK = ".witness-network.org"
_WEEK = 7 * 86400


def about(ctx: Context) -> Json | None:
    """None without `[about]`: the page names addresses that are not ours to publish unasked."""
    config = ctx.config
    if not (section := config.about):
        return None
    cosigns = ctx.signer.setup.cosigns
    found = {
        "name": config.node.name,
        "operator": section.operator,
        "contact": config.node.contact,
        "paragraphs": [" ".join(part.split()) for part in section.text.split("\n\n") if part.strip()],
        "keys": overview.keys(ctx),
        "cosigns": cosigns,
        "prefixes": _prefixes(config) if cosigns else [],
        "subtrees": subtrees.is_offered(ctx),
        "lists": [_list(section, entry.url) | {"refresh": entry.refresh} for entry in config.log_list],
        "own_logs": len({entry.pin.origin for entry in config.log}),
    }
    return found | {"lacks": _lacks(config, found)}


def _prefixes(config: Config) -> list[Json]:
    """`public_url` may itself be the one at a bastion."""
    is_bastion = {str(config.node.public_url): False} if config.node.public_url else {}
    for section in config.bastion:
        with suppress(LocalError):  # no daemon has made the key yet, or its incident says what is wrong
            is_bastion[bastion.prefix_of(section, bastion.load_key(config, section).public_key)] = True
    return [{"url": url, "bastion": indirect} for url, indirect in is_bastion.items()]


def _list(section: AboutSection, url: str) -> Json:
    """A list's URL may hold a secret, so only the network's own and those called public are shown whole."""
    parts = urlsplit(url)
    is_public = url in section.public_lists or (parts.netloc.endswith(_NETWORK) and not parts.query)
    return {"url": url if is_public else None, "origin": origin_of(url)}


def _lacks(config: Config, found: Json) -> list[str]:
    """Of what the network's rules require."""
    wanted = {
        "an Ed25519 cosignature key": found["cosigns"] and "ed25519" in config.node.cosign,
        "a URL that takes checkpoints": found["prefixes"],
        "a public log list": any(entry["url"] for entry in found["lists"]),
        "reading its lists at least weekly": all(entry.refresh <= _WEEK for entry in config.log_list),
    }
    return [what for what, has in wanted.items() if not has]
