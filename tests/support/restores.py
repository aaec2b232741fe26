"""Losing, copying and restoring a simulated node's records."""

import shutil

from witness.admin import adopt
from witness.compare.peers import Peers
from witness.store.sqlite import SqliteConnection


def backup_of(node):
    copy = SqliteConnection(None)
    node.db._db.backup(copy._db)
    return copy


async def restart_with(node, db):
    node.db.close()
    node.db = db
    await node.start()


def roll_back_files(node, files):
    shutil.rmtree(node.config.node.public_dir)
    shutil.copytree(files, node.config.node.public_dir)


async def adopted(node):
    """As `witness store adopt`. Gives the records that could not be asked."""
    asked = await adopt.ask_outside(node.ctx, ())
    await adopt.adopt(node.ctx, asked)
    return [each.record for each in asked if each.trouble]


async def remind(node, texts):
    """As a peer that remembers these lines."""
    await node.ctx.part(Peers).hear_reminder(
        [text.decode() if isinstance(text, bytes) else text for text in texts]
    )
