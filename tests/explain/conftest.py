import json

import pytest

from tests.support.gossip import rounds
from witness.explain import asking
from witness.sim.registry import MAIN
from witness.system.http import Response

HOOK = '[[alert]]\nwebhook = "https://alerts.example/"'


class Scene:
    """Alice, a registry whose rows a test names by letter, and the alerts that she sends."""

    def __init__(self, world):
        self.world, self.registry, self.alerts = world, world.registry, []
        world.hosts["https://alerts.example"] = self._take

    async def _take(self, request):
        self.alerts.append(json.loads(request.body))
        return Response(200)

    async def start(self, more="", **settings):
        self.alice = await self.world.node("alice", more=f"{HOOK}\n{more}", **settings)

    def write(self, letters, branch=MAIN):
        """A capital is that row with another text."""
        self.registry.branches.setdefault(branch, {})
        for letter in letters:
            number = ord(letter.lower()) - 96
            fields = {"citizen_id": number, "citizen": f"agent-{letter.lower()}", "created_at": number}
            self.registry.append(branch=branch, kind="memory.seal", detail=f"seal {letter}", **fields)
            self.registry.stamp(branch=branch)

    async def round(self, seconds=30):
        await rounds(self.world, seconds=seconds)

    async def fork(self, ours, other):
        self.write(ours)
        await self.round()
        self.write(other, "other")
        self.registry.show("other")
        await self.round()

    async def incident(self):
        [incident] = await self.alice.ctx.store.read(lambda tx: tx.incidents.diverged())
        return incident

    async def kept(self):
        incident = await self.incident()
        return await self.alice.ctx.store.read(lambda tx: tx.explanations.brief(incident.id))

    async def ask(self, url=None):
        return await asking.ask(self.alice.ctx, await self.incident(), url, None)


@pytest.fixture
def scene(world):
    return Scene(world)


def changes_in(found):
    return [
        (each["change"], (each["before"] or each["after"])["text"].split()[-1]) for each in found["changes"]
    ]
