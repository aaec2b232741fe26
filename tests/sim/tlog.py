"""A C2SP log that keeps several histories: it signs notes, builds add-checkpoint bodies and serves tiles.
With another `api`, it also serves that one's heads and proofs.

As with the registry, a viewer is a URL prefix: `<url>/for/alice/checkpoint`.
"""

import re
from collections.abc import Callable
from urllib.parse import parse_qsl, urlsplit

from witness.c2sp.checkpoint import Checkpoint
from witness.c2sp.heads import LogPin
from witness.c2sp.keys import NoteSigner
from witness.c2sp.protocol import AddCheckpoint
from witness.c2sp.tiles import HEIGHT, WIDTH
from witness.core import tree
from witness.core.ed25519 import PrivateKey
from witness.core.head import Head, Note
from witness.core.jsontext import dumps
from witness.core.merkle import leaf_hash
from witness.sim.registry import MAIN
from witness.system.http import Request, Response

_TILE = re.compile(r"/tile/([0-9])/((?:x[0-9]{3}/)*[0-9]{3})(?:\.p/([0-9]{1,3}))?")


class SimLog:
    def __init__(
        self, origin: str = "log.example/main", key: PrivateKey | None = None, name: str | None = None
    ) -> None:
        self.origin = origin
        self.api = "tiles"
        self.key = key or PrivateKey()
        self.signer = NoteSigner(name or origin, self.key)
        self.vkey = self.signer.vkey
        self.pin = LogPin(origin, self.signer.key)
        self.branches = {MAIN: tree.MemoryTree()}
        self.shown: dict[str, str] = {}  # viewer -> branch; the default is what viewer "" is shown
        self.fault: Callable[[str, Response], Response] | None = None  # (route, honest answer) -> another
        self.calls: list[tuple[str, str]] = []  # viewer and route

    def grow(self, entries: int = 1, branch: str = MAIN) -> int:
        """Add entries, and give the new size."""
        leaves = self.branches[branch]
        for _ in range(entries):
            leaves.append(leaf_hash(self.entry(leaves.size, branch)))
        return leaves.size

    def entry(self, index: int, branch: str = MAIN) -> bytes:
        """What `grow` adds at that index."""
        return f"entry {index} of branch {branch} of {self.origin}".encode()

    def fork(self, branch: str, at: int | None = None, source: str = MAIN) -> None:
        """Copy the first `at` leaves of `source` as `branch`."""
        original = self.branches[source]
        size = original.size if at is None else at
        self.branches[branch] = tree.MemoryTree(original(0, index) for index in range(size))

    def show(self, branch: str, *viewers: str) -> None:
        """Serve `branch` to these viewers, or by default."""
        self.shown |= dict.fromkeys(viewers or ("",), branch)

    def checkpoint(self, size: int | None = None, branch: str = MAIN) -> Checkpoint:
        leaves = self.branches[branch]
        size = leaves.size if size is None else size
        return Checkpoint(self.origin, size, tree.root_at(leaves, size))

    def sign(self, checkpoint: Checkpoint) -> str:
        """The note for any checkpoint, true or not."""
        return self.signer.sign(checkpoint.text)

    def note(self, size: int | None = None, branch: str = MAIN) -> str:
        return self.sign(self.checkpoint(size, branch))

    def head(self, size: int | None = None, branch: str = MAIN) -> Head:
        checkpoint = self.checkpoint(size, branch)
        return Head(self.pin.log, checkpoint.size, checkpoint.root, Note(self.sign(checkpoint)))

    def request(self, old: int, size: int | None = None, branch: str = MAIN) -> AddCheckpoint:
        """An honest request from that branch. `bytes` of it is the body."""
        leaves = self.branches[branch]
        size = leaves.size if size is None else size
        return AddCheckpoint(old, tree.consistency_proof(leaves, old, size), self.note(size, branch))

    async def handle(self, request: Request) -> Response:
        parts = urlsplit(request.url)
        path = f"{parts.path}?{parts.query}".removesuffix("?")
        prefix = re.match(r"/for/([^/]+)", path)
        viewer, route = (prefix[1], path[prefix.end() :]) if prefix else ("", path)
        self.calls.append((viewer, route))
        response = self._serve(route, self.shown.get(viewer, self.shown.get("", MAIN)))
        return self.fault(route, response) if self.fault else response

    def _serve(self, route: str, branch: str) -> Response:
        if self.api in ("sigsum", "rekor-v1"):
            answer = (self._as_sigsum if self.api == "sigsum" else self._as_rekor)(route, branch)
            return Response(400, b"bad request\n") if answer is None else Response(200, answer)
        if self.api == "sumdb":
            route = route.replace("/tile/8/", "/tile/").replace("/latest", "/checkpoint")
        if route == "/checkpoint":
            return Response(200, self.note(branch=branch).encode())
        if tile := _TILE.fullmatch(route):
            leaves, height = self.branches[branch], int(tile[1]) * HEIGHT
            first = int(re.sub("[x/]", "", tile[2])) * WIDTH
            end, there = first + int(tile[3] or WIDTH), leaves.size >> height
            # Like a real log, it deletes partial tiles once the full one exists.
            if end <= there and not (tile[3] and first + WIDTH <= there):
                return Response(200, b"".join(leaves(height, index) for index in range(first, end)))
        return Response(404, b"not found\n")

    def _as_sigsum(self, route: str, branch: str) -> bytes | None:
        if route == "/get-tree-head":
            head = self.checkpoint(branch=branch)
            signature = self.key.sign(head.text.encode())
            return f"size={head.size}\nroot_hash={head.root.hex()}\nsignature={signature.hex()}\n".encode()
        sizes = re.fullmatch("/get-consistency-proof/([0-9]+)/([0-9]+)", route)
        hashes = self._proof(int(sizes[1]), int(sizes[2]), branch) if sizes else None
        return "".join(f"node_hash={each}\n" for each in hashes).encode() if hashes else None

    def _as_rekor(self, route: str, branch: str) -> bytes | None:
        (path, _, query), id = route.partition("?"), self.origin.rpartition(" ")[2]
        head, asked = self.checkpoint(branch=branch), dict(parse_qsl(query))
        answer = {"rootHash": head.root.hex()}
        if path == "/api/v1/log":
            return dumps(answer | {"signedTreeHead": self.sign(head), "treeID": id, "treeSize": head.size})
        if path != "/api/v1/log/proof" or asked.get("treeID") != id:
            return None
        hashes = self._proof(int(asked["firstSize"]), int(asked["lastSize"]), branch)
        return dumps(answer | {"hashes": hashes}) if hashes else None

    def _proof(self, old: int, new: int, branch: str) -> list[str] | None:
        leaves = self.branches[branch]
        if not 0 < old < new <= leaves.size:
            return None
        return [each.hex() for each in tree.consistency_proof(leaves, old, new)]
