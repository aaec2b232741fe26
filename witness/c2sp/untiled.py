"""Logs that build their proofs themselves, and serve no tiles: Sigsum, and Rekor v1."""

import re
from abc import abstractmethod
from functools import reduce
from hashlib import sha256

from witness.c2sp.checkpoint import Checkpoint
from witness.c2sp.client import LogClient
from witness.c2sp.fields import read_decimal, read_utf8
from witness.c2sp.heads import LogPin
from witness.c2sp.keys import KeyType, VerifierKey
from witness.c2sp.note import Signature, SignedNote
from witness.core.encoding import quoted, read_hash, read_proof
from witness.core.errors import Invalid
from witness.core.jsontext import as_object, load_answer
from witness.core.judge import Proof
from witness.core.merkle import node_hash
from witness.system.http import Http
from witness.system.pace import Pace


def sigsum_key(raw: bytes) -> VerifierKey:
    """A Sigsum log is named for its Ed25519 key."""
    return VerifierKey.of(f"sigsum.org/v1/tree/{sha256(raw).hexdigest()}", KeyType.ED25519, raw)


def rekor_tree(origin: str) -> str:
    if not (match := re.fullmatch(r".+ - ([0-9]{1,19})", origin)):
        raise Invalid(
            'a Rekor v1 log needs an origin like "rekor.example.org - 1234": its host name, and the treeID '
            "in its answer to /api/v1/log"
        )
    return match[1]


class _ProvingClient(LogClient):
    def __init__(self, http: Http, url: str, pace: Pace, pin: LogPin) -> None:
        super().__init__(http, url, pace)
        self._pin = pin

    @abstractmethod
    async def _hashes(self, old: int, new: int, spare: bool) -> tuple[bytes, ...]:
        """The RFC 6962 proof, for 0 < `old` < `new`."""

    async def proof(self, old: int, new: int, *, spare: bool = False) -> Proof:
        if not 0 < old < new:
            return Proof(())
        if old < 4 or old & (old - 1):
            return Proof(await self._hashes(old, new, spare))
        # A proof from a power of two leaves out the old root, and so could never prove a fork. The one from
        # a leaf earlier is the last two leaves, their siblings up to that root, and then the same proof.
        hashes, inner = await self._hashes(old - 1, new, spare), old.bit_length()
        if len(hashes) <= inner:
            return Proof(hashes)
        root = reduce(lambda right, left: node_hash(left, right), hashes[2:inner], node_hash(*hashes[:2]))
        return Proof(hashes[inner:], root)


class SigsumClient(_ProvingClient):
    """Its tree head's signature is that of the checkpoint which the head stands for."""

    async def checkpoint(self) -> SignedNote:
        return await self._read("get-tree-head", "a tree head", self._as_note)

    def _as_note(self, body: bytes) -> SignedNote:
        head = re.match(r"size=(.*)\nroot_hash=(.*)\nsignature=([0-9a-f]{128})\n", _lowered(body))
        if not head:
            raise Invalid("it must begin with size, root_hash and signature")
        key, size, root = self._pin.key, read_decimal(head[1], "its size"), read_hash(head[2], "its root")
        signature = Signature(key.name, key.id, bytes.fromhex(head[3]))
        return SignedNote(Checkpoint(self._pin.origin, size, root), (signature,))

    async def _hashes(self, old: int, new: int, spare: bool) -> tuple[bytes, ...]:
        def parse(body: bytes) -> tuple[bytes, ...]:
            if not re.fullmatch(r"(node_hash=.*\n)+", text := _lowered(body)):
                raise Invalid("each line must be a node_hash")
            return read_proof(re.findall("=(.*)", text))

        return await self._read(f"get-consistency-proof/{old}/{new}", "a proof", parse, spare)


def _lowered(body: bytes) -> str:
    """Sigsum's hex may be in either case."""
    return read_utf8(body.lower(), "it")


class RekorClient(_ProvingClient):
    """One server holds several trees. Each has an origin of its own, and is a log of its own."""

    async def checkpoint(self) -> SignedNote:
        return await self._read("api/v1/log", "Rekor's account of its log", self._of_our_tree)

    def _of_our_tree(self, body: bytes) -> SignedNote:
        active = load_answer(body, "it")
        inactive = active.get("inactiveShards")
        trees = [active, *(inactive if isinstance(inactive, list) else ())]
        wanted = rekor_tree(self._pin.origin)
        tree = next((tree for tree in trees if as_object(tree, "a shard").get("treeID") == wanted), active)
        if not isinstance(note := tree.get("signedTreeHead"), str):
            raise Invalid(f"signedTreeHead must be text, not {quoted(note)}")
        return SignedNote.parse(note)

    async def _hashes(self, old: int, new: int, spare: bool) -> tuple[bytes, ...]:
        path = f"api/v1/log/proof?firstSize={old}&lastSize={new}&treeID={rekor_tree(self._pin.origin)}"
        return await self._read(
            path, "a proof", lambda body: read_proof(load_answer(body, "it").get("hashes")), spare
        )
