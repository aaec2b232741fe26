"""A real node for each input, made cheaply: only work whose result is known already is left out."""

import os
import secrets
from contextlib import asynccontextmanager, contextmanager
from functools import cache, lru_cache
from hashlib import sha256
from itertools import count
from pathlib import Path

import witness.page
from tests.fuzz.scene import HONEST, Scene
from tests.sim import nodes
from witness.core.ed25519 import PrivateKey, PublicKey
from witness.core.jsontext import dumps
from witness.evidence.file import open_evidence
from witness.runtime.jobs import Stage
from witness.store.sqlite import SqliteConnection

_SPARE = []
_PAGES = {}
_READ_BACK = set()


class Database(SqliteConnection):
    """Closing empties it for the next node, which so finds its tables made and its statements compiled."""

    def __init__(self):
        self._pragmas = {}
        super().__init__(None)
        self._pragmas = {sql: self.rows(sql) for sql in ("PRAGMA application_id", "PRAGMA user_version")}
        self._tables = [name for (name,) in self.rows("SELECT name FROM sqlite_master WHERE type = 'table'")]
        self._new = self.content()

    def content(self):
        return {table: self.rows(f"SELECT * FROM {table}") for table in self._tables}

    def rows(self, sql, values=(), /):
        return self._pragmas.get(sql) or super().rows(sql, values and _without_nul(values))

    def change(self, sql, values=(), /):
        return super().change(sql, values and _without_nul(values))

    def close(self):
        for table, rows in self._new.items():
            self.change(f"DELETE FROM {table}")
            for row in rows:
                self.change(f"INSERT INTO {table} VALUES ({','.join('?' * len(row))})", row)
        _SPARE.append(self)


def _without_nul(values):
    """PostgreSQL cannot store a NUL in text, although SQLite can."""
    assert not [value for value in values if isinstance(value, str) and "\0" in value]
    return values


def _database(_path=None):
    return _SPARE.pop() if _SPARE else Database()


def _render(snapshot, *more, render=witness.page.render):
    if (key := repr(snapshot)) not in _PAGES:
        if len(_PAGES) > 256:
            _PAGES.clear()
        _PAGES[key] = render(snapshot, *more)
    return _PAGES[key]


_SHORTCUTS = {
    (witness.page, "render"): _render,
    (nodes, "SqliteConnection"): _database,
    (nodes, "parse"): cache(nodes.parse),
    (PublicKey, "verifies"): lru_cache(1024)(PublicKey.verifies),
    (PrivateKey, "sign"): lru_cache(1024)(PrivateKey.sign),
}


@contextmanager
def _shortcuts():
    names = count()  # the mirror's files get the same ones each time
    shortcuts = _SHORTCUTS | {(secrets, "token_hex"): lambda size: f"{next(names):0{2 * size}x}"}
    before = {place: getattr(*place) for place in shortcuts}
    try:
        for place, shortcut in shortcuts.items():
            setattr(*place, shortcut)
        yield
    finally:
        for place, original in before.items():
            setattr(*place, original)


@asynccontextmanager
async def witnessing(folder, *, honest=True, **settings):
    """A node that has signed size 3, and is shown size 6 next. Afterwards it must still be sound.

    `honest` says that nobody has used the registry's key or the log's for the input.
    """
    with _shortcuts():
        world, scene = nodes.World(folder), Scene()
        world.registry, world.hosts[scene.registry.origin] = scene.registry, scene.registry.handle
        try:
            node = await world.node("alice", node='cosign = ["ed25519"]', **settings)
            scene.registry.show("other")
            await node.run(Stage.POLL, Stage.MIRROR)
            scene.registry.show("main")
            world.clock.advance(30)
            node.untouched = False  # for the caller to set, if the input has left no trace and no files
            yield node
            proved = [open_evidence(document, node.ctx.pins) for document in await node.evidence()]
            signed = await node.ctx.store.read(lambda tx: {state.head for state in tx.logs.all()})
            assert not honest or (signed <= HONEST and not proved)
            if not node.untouched and (left := _left_by(node, settings)) not in _READ_BACK:
                dumps(await node.status())
                await start_without_a_store(node)  # so all that it published can be read back
                _READ_BACK.add(left)
        finally:
            world.close()


def _left_by(node, settings):
    """A hash of all that outlives the node's process."""
    digest = sha256(repr((settings, node.clock.now(), node.db.content())).encode())
    for folder, _, names in sorted(os.walk(node.world.folder)):
        for name in sorted(names):
            digest.update(f"{folder}/{name}".encode() + sha256(Path(folder, name).read_bytes()).digest())
    return digest.digest()


async def start_without_a_store(node):
    node.db.close()
    node.db = _database()
    await node.start()
