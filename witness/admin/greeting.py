"""Asking a node who it is, and whether it knows us."""

from contextlib import suppress
from typing import NamedTuple

from gossip import lineage, messages
from witness.core.ed25519 import PrivateKey, PublicKey
from witness.core.errors import LocalError
from witness.f916.client import Refused
from witness.keys import Identity
from witness.system.http import Http, Request


class Greeting(NamedTuple):
    url: str
    sender: PublicKey
    answer: messages.Message
    as_us: bool  # we had our own key to ask with

    @property
    def takes_us_for_a_stranger(self) -> bool:
        return self.as_us and not self.answer.have

    async def is_from(self, key: PublicKey, http: Http) -> bool:
        """From that key, or from one that signed rotations lead to."""
        if self.sender == key:
            return True
        offered = lineage.verified(self.answer.rotations) or await lineage.of_node(http, self.url)
        return self.sender in [rotation.new for rotation in lineage.onward(key, {}, offered, ())]


async def greet(http: Http, url: str, identity: Identity | None, now: int) -> Greeting:
    """An empty message to nobody. A peer answers it, but does not take it for a sign of life."""
    message = messages.Message(format=messages.FORMAT, to="", time=now, have={}, pages={})
    ours = None
    with suppress(LocalError):  # whoever asks reports a key that is out of reach
        ours = messages.pack(message, identity.signer(now)) if identity else None
    body, headers = ours or messages.pack(message, PrivateKey())
    response = await http.fetch(Request(url + messages.ROUTE, "POST", body, headers))
    if response.status != 200:
        raise Refused("it", response)
    sender = messages.sender_of(response.body, response.headers)
    return Greeting(url, sender, messages.unpack(response.body), bool(ours))
