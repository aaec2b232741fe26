"""Keeping our row in a registry's directory right."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from witness.config.schema import Config, RegistrySection
from witness.core.errors import Invalid, LocalError
from witness.f916 import directory
from witness.f916.client import Refused, RegistryClient
from witness.f916.directory import Listing
from witness.f916.witness_rotation import Rotation, Statement
from witness.keys.history import key_lock, write_rotations
from witness.keys.identity import Identity
from witness.keys.sources import refuse_public
from witness.system.clock import iso
from witness.system.keytext import read_secret
from witness.system.urls import folder_of, origin_of

_REMEDIES = {
    401: "Check the bearer secret.",
    403: "Check that the bearer secret is that of the citizen who owns the row.",
    409: "That URL is already listed. Set witness_id if the row is yours, or name another with --url.",
}


class Outcome(NamedTuple):
    action: Literal["registered", "rotated", "unchanged"]
    witness_id: int
    url: str
    public_key: str


def read_bearer(config: Config, path: Path) -> str:
    if "_sk_" in path.name:
        raise LocalError("--secret-file is the path of a file that holds the secret, not the secret.")
    refuse_public(config, path)
    secret = read_secret(path).strip().strip("\"'\ufeff\x1a").removeprefix("Bearer ").strip()
    if not re.fullmatch(r"[\w.~+/=-]{16,512}", secret, re.ASCII):
        raise LocalError(f"{path} must hold only the bearer secret, which begins 1f916_sk_")
    return secret


def default_url(config: Config, entry: RegistrySection) -> str | None:
    base = config.node.public_url
    return f"{base}/public/{folder_of(entry.origin)}/latest.jsonl" if base else None


@dataclass
class Registrar:
    config: Config
    entry: RegistrySection
    client: RegistryClient
    identity: Identity
    secret: str = field(repr=False)
    now: int

    async def run(self, name: str, url: str | None) -> Outcome:
        self.client.require_private()
        try:
            row = await self._our_row(url)
            return await (self._update(row) if row else self._register(name, url))
        except Refused as error:
            if error.final:
                raise LocalError(f"{error}. {_REMEDIES.get(error.status, 'Nothing was changed.')}") from None
            raise

    async def _our_row(self, url: str | None) -> Listing | None:
        if witness_id := self.entry.witness_id:
            row = await directory.listing(self.client, witness_id)
            if row is None or row.key not in self.identity.public_keys:
                raise LocalError(
                    f"{self.entry.origin} lists no key of ours as witness {witness_id}. "
                    "Correct witness_id, or remove it to make a new row."
                )
            return row
        # Anybody may list our key, so a row is ours only if it has our URL too.
        rows = await directory.listings(self.client)
        return next((row for row in rows if row.url == url and row.key in self.identity.public_keys), None)

    async def _register(self, name: str, url: str | None) -> Outcome:
        if url is None:
            raise LocalError("say where your lines are published: give --url, or set public_url in [node].")
        try:
            if not origin_of(url).startswith("https://") or "@" in urlsplit(url).netloc:
                raise Invalid("the directory takes only an https URL, and shows it to everybody")
        except Invalid as error:
            raise LocalError(f"{error}. Give another with --url.") from None
        key = self.identity.signer(self.now).public_key
        number = await directory.register(self.client, self.secret, name[: directory.MAX_NAME], url, key)
        return Outcome("registered", number, url, str(key))

    async def _update(self, row: Listing) -> Outcome:
        listed = row.key
        for rotation in self.identity.rotations:
            if rotation.old != row.key:
                continue
            if rotation.starts_at > self.now:
                if row.key != listed:
                    break
                raise LocalError(
                    f"the registry has the key that is in force until {iso(rotation.starts_at)}. "
                    "Run this again after that: sooner, it would refuse our countersignatures."
                )
            await directory.rotate(self.client, self.secret, row, self._statement(rotation, row))
            row = replace(row, key=rotation.new, epoch=row.epoch + 1)
        return Outcome("unchanged" if row.key == listed else "rotated", row.id, row.url, str(row.key))

    def _statement(self, rotation: Rotation, row: Listing) -> Statement:
        """The published one or, if the row's id or epoch was not known then, one made and published now."""
        for statement in rotation.statements:
            if (statement.witness_id, statement.epoch) == (row.id, row.epoch + 1):
                return statement
        old, new = self.identity.signer_of(rotation.old), self.identity.signer_of(rotation.new)
        if not (old and new):
            raise LocalError(
                f"the registry needs a statement for epoch {row.epoch + 1}, which {rotation.old} and "
                f"{rotation.new} must both sign. Put both keys in {self.identity.where}."
            )
        statement = Statement.make(str(self.entry.origin), row.id, row.epoch + 1, old, new)
        amended = replace(rotation, statements=(*rotation.statements, statement))
        with key_lock(self.config):
            self.identity.refresh()
            known = self.identity.rotations
            write_rotations(self.config, [amended if each.new == amended.new else each for each in known])
        return statement
