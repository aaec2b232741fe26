"""The files of one log's mirror: a tree and the rows of each branch, and a cursor that lists them.

Nothing here is synced to the disk, which would hold up the store's own writes. Instead nothing
here is believed: the cursor has a checksum, and every proof is verified before it is given out.
"""

import errno
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from hashlib import sha256
from pathlib import Path

import msgspec

from witness.core import tree
from witness.core.errors import Invalid
from witness.core.head import Head
from witness.core.jsontext import load_object
from witness.core.judge import Proof
from witness.core.merkle import verify_consistency
from witness.evidence.chain import ChainBroken
from witness.mirror import rowfile, treefile
from witness.mirror.branch import Branch
from witness.mirror.reading import Flaw, Stretch
from witness.mirror.rest import Rest
from witness.mirror.verified import Damaged, VerifiedTree
from witness.system.files import locked
from witness.system.urls import folder_of

RESERVED_DISK = 16 << 20  # left free, so that the store can go on


class _Cursor(msgspec.Struct):
    branches: list[Branch] = []  # the one last confirmed comes first
    rest: Rest = msgspec.field(default_factory=Rest)


def mirrors_of(state_dir: Path, origin: str) -> Path:
    """The folder of a registry's mirrors. Each has its log's name there."""
    return state_dir / "mirror" / folder_of(origin)


class MirrorFolder:
    """Anybody may read. Whoever changes it is inside `writing`, and calls `save`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._path = folder / "cursor"
        self._cursor = _Cursor()
        self._writing = False

    @property
    def branches(self) -> list[Branch]:
        return self._cursor.branches

    @property
    def rest(self) -> Rest:
        return self._cursor.rest

    def load(self) -> None:
        """Take up what is on the disk, which another process may have changed."""
        if self._writing:
            return
        self._cursor = _Cursor()
        with suppress(OSError, msgspec.DecodeError):
            checksum, _, body = self._path.read_bytes().partition(b"\n")
            if checksum == _checksum(body):
                self._cursor = msgspec.json.decode(body, type=_Cursor)
        self.branches[:] = [
            each for each in self.branches if treefile.covers(self._tree(each), each.read.size)
        ]

    def save(self) -> None:
        body, draft = msgspec.json.encode(self._cursor), self._folder / "cursor.new"
        draft.write_bytes(_checksum(body) + b"\n" + body)
        draft.replace(self._path)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Raises `BlockingIOError` while another process writes."""
        self._folder.mkdir(parents=True, exist_ok=True)
        with locked(self._folder / "lock", wait=False):
            self.load()
            listed = {branch.name for branch in self.branches}
            for path in self._folder.iterdir():
                if path.suffix in (".tree", ".rows") and path.stem not in listed:
                    path.unlink(missing_ok=True)
            self._writing = True
            try:
                yield
            finally:
                self._writing = False

    def add(self) -> Branch:
        self.branches.append(Branch(secrets.token_hex(4)))
        return self.branches[-1]

    def drop(self, branch: Branch) -> None:
        """It needs no lock: a branch without its tree is passed over at the next `load`."""
        self.branches[:] = [other for other in self.branches if other is not branch]
        for path in self.files(branch):
            with suppress(OSError):
                path.unlink()

    def append(self, branch: Branch, stretch: Stretch) -> None:
        if shutil.disk_usage(self._folder).free < RESERVED_DISK:
            raise OSError(errno.ENOSPC, f"the disk has less than {RESERVED_DISK >> 20} MiB free")
        treefile.append(self._tree(branch), branch.read.size, stretch.leaves)
        if stretch.rows:
            path, log = self.files(branch)[1], self._folder.name
            branch.rows_end = rowfile.append(path, branch.rows_end, branch.read.size, log, stretch.rows)
        branch.read = stretch.end
        for flaw in stretch.flaws:
            branch.note(flaw)
        self.save()

    def root(self, branch: Branch, size: int) -> bytes | None:
        if size <= branch.read.size:
            with suppress(OSError), treefile.opened(self._tree(branch)) as subtrees:
                return tree.root_at(subtrees, size)
        return None

    def holds(self, branch: Branch, head: Head | None) -> bool:
        return head is not None and self.root(branch, head.size) == head.root

    def holder(self, head: Head) -> Branch | None:
        return next((branch for branch in self.branches if self.holds(branch, head)), None)

    @contextmanager
    def subtrees(self, head: Head) -> Iterator[tree.Subtrees | None]:
        """Of the branch on the disk that holds `head`, if any. Whoever reads them checks them."""
        self.load()
        branch = self.holder(head)
        with treefile.opened(self._tree(branch)) if branch else nullcontext() as subtrees:
            yield subtrees

    def has_leaves(self, branch: Branch, stretch: Stretch) -> bool:
        with treefile.opened(self._tree(branch)) as subtrees:
            return all(subtrees(0, i) == leaf for i, leaf in enumerate(stretch.leaves, stretch.start.size))

    def proof(self, branch: Branch, size: int, head: Head) -> Proof | None:
        """From a branch that holds `head`. One that turns out to be damaged is dropped."""
        with suppress(OSError), treefile.opened(self._tree(branch)) as subtrees:
            root, hashes = tree.root_at(subtrees, size), tree.consistency_proof(subtrees, size, head.size)
            if verify_consistency(size, root, head.size, head.root, hashes):
                return Proof(hashes, root)
            self.drop(branch)
        return None

    def prefixes(self, branch: Branch, heads: Sequence[Head], larger: Head) -> list[Head] | None:
        """From a branch that holds `larger`. One that turns out to be damaged is dropped."""
        with suppress(OSError), treefile.opened(self._tree(branch)) as stored:
            with suppress(Damaged):
                subtrees = VerifiedTree(stored, larger)
                return [h for h in heads if h.size < larger.size and tree.root_at(subtrees, h.size) == h.root]
            self.drop(branch)
        return None

    def evidence(self, branch: Branch, flaw: Flaw, head: Head) -> ChainBroken | None:
        """From a branch that holds `head`. One that turns out to be damaged is dropped."""
        index = flaw.before.size
        with treefile.opened(self._tree(branch)) as subtrees, suppress(Invalid):
            return ChainBroken(
                head,
                index,
                load_object(flaw.row or b"", "the row"),
                tree.inclusion_proof(subtrees, index, head.size),
                flaw.before.chain_hash,
                tree.inclusion_proof(subtrees, index - 1, head.size) if index else (),
                flaw.row_id,
            )
        self.drop(branch)
        return None

    def files(self, branch: Branch) -> tuple[Path, Path]:
        """Its tree, and its rows."""
        return self._tree(branch), self._folder / f"{branch.name}.rows"

    def _tree(self, branch: Branch) -> Path:
        return self._folder / f"{branch.name}.tree"


def _checksum(body: bytes) -> bytes:
    return sha256(b"witness-node.mirror.v1:" + body).hexdigest().encode()
