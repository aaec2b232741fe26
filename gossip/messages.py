"""The one message of the exchange. A request and its answer have the same shape, and both are signed."""

from collections.abc import Mapping
from hashlib import sha256
from typing import Annotated, Any

import msgspec

from gossip.lineage import MAX_ROTATIONS
from witness.core.ed25519 import PublicKey, Signer
from witness.core.encoding import b64url, printable
from witness.core.errors import BadSignature, Invalid
from witness.core.jsontext import dumps, load_object
from witness.core.shapes import Hash, said

FORMAT = "witness-node.gossip.v1"
ROUTE = "/gossip/v1/exchange"
KEY_HEADER = "witness-key"
SIGNATURE_HEADER = "witness-signature"

MAX_MESSAGE = 1 << 20
MAX_ITEMS = {"evidence": 16, "heads": 256, "questions": 256, "lines": 256}  # in the order they are read
MAX_REMINDER = 256
PAGE_BYTES = 160 << 10

_PREFIX = FORMAT.encode() + b":"

Cursor = Annotated[int, msgspec.Meta(ge=0, le=2**53 - 1)]


class Page(msgspec.Struct, frozen=True, omit_defaults=True):
    """What changed in one of the sender's streams, from just after `after` up to `upto`."""

    after: Cursor
    upto: Cursor
    items: list[Any] = []
    more: bool = False


class Message(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    format: str
    to: Annotated[str, said("The recipient's key")]
    time: Annotated[Cursor, said("Milliseconds since the epoch")]
    have: Annotated[dict[str, Cursor], said("How far the sender has read each of the recipient's streams")]
    pages: Annotated[dict[str, Page], said("By stream: evidence, heads, questions and lines")]
    re: Annotated[Hash | None, said("In an answer: the request's SHA-256")] = None
    remind: Annotated[bool, said("The sender asks what is remembered of its day files")] = False
    reminder: list[str] | None = None
    rotations: Annotated[list[Any], said("The sender's latest changes of key")] = []


def digest(body: bytes) -> str:
    return sha256(body).hexdigest()


def pack(message: Message, signer: Signer) -> tuple[bytes, dict[str, str]]:
    """The body and its headers."""
    body = dumps(msgspec.to_builtins(message))
    signature = b64url(signer.sign(_PREFIX + digest(body).encode()))
    headers = {KEY_HEADER: str(signer.public_key), SIGNATURE_HEADER: signature}
    return body, headers | {"content-type": "application/json"}


def sender_of(body: bytes, headers: Mapping[str, str]) -> PublicKey:
    """Whose signature the message bears. Nothing is parsed before this."""
    if KEY_HEADER not in headers:
        raise Invalid("it is not a signed gossip message")
    key = PublicKey.parse(headers[KEY_HEADER], "the Witness-Key header")
    if not key.verifies_text(headers.get(SIGNATURE_HEADER), _PREFIX + digest(body).encode()):
        raise BadSignature("the message's signature does not verify")
    return key


def unpack(body: bytes) -> Message:
    try:
        message = msgspec.convert(load_object(body, "the message"), Message)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise Invalid(f"the message is malformed: {printable(error)}") from None
    if message.format != FORMAT:
        raise Invalid(f"the message's format is not {FORMAT}")
    counts = [(len(page.items), MAX_ITEMS[name]) for name, page in message.pages.items() if name in MAX_ITEMS]
    counts += [(len(message.reminder or ()), MAX_REMINDER), (len(message.rotations), MAX_ROTATIONS)]
    if any(count > limit for count, limit in counts):
        raise Invalid("a page of the message has more items than its limit")
    return message
