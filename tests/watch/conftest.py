import json

import pytest

from tests.support.entrylogs import EntryLog
from witness.config.load import parse
from witness.sim.citizens import SimCitizens
from witness.system.http import Response

HOOK = '[[alert]]\nwebhook = "https://hook.example/"\n'


class Scene:
    """One node of the simulated world, its logs, and the alerts that reach its webhook."""

    def __init__(self, world):
        self.world = world
        self.registry = world.registry
        self.citizens = SimCitizens(world.registry)
        self.logs = []
        self.alerts = []
        self.hook_status = 200
        self.node = None
        self.of_registry = ""
        world.registry.grow(3)
        world.hosts["https://hook.example"] = self._hook

    async def _hook(self, request):
        if self.hook_status == 200:
            self.alerts.append(json.loads(request.body))
        return Response(self.hook_status)

    def log(self, origin="log.example", api="tiles"):
        self.logs.append(made := EntryLog(origin, api))
        self.world.hosts[f"https://{origin}"] = made.handle
        return made

    async def watch(self, *watches, channels=HOOK):
        """Start the node with these watches and the present logs, or restart it so. Then do a round."""
        await self.configure(*watches, channels=channels)
        return await self.round()

    async def configure(self, *watches, channels=HOOK):
        more = "".join(log.toml(f"https://{log.origin}") for log in self.logs) + channels
        more += "".join(f"[[watch]]\n{watch}\n" for watch in watches)
        if self.node:
            origin, key = self.registry.origin, self.registry.key.public_key
            text = f'[node]\nname = "alice"\n[[registry]]\norigin = "{origin}"\nkey = "{key}"\n'
            text += f"{self.of_registry}\n{more}"
            self.node.config = parse(text, self.world.folder / "alice")
            await self.node.start()
        else:
            self.node = await self.world.node("alice", registry=self.of_registry, more=more)

    async def round(self):
        """Gives the notices that it delivered."""
        before = len(self.alerts)
        self.registry.stamp()
        self.world.clock.advance(301)
        await self.node.run()
        return [alert for alert in self.alerts[before:] if alert["event"] == "notice"]

    async def indexes(self):
        return [alert["index"] for alert in await self.round()]

    async def level(self):
        return (await self.node.status())["level"]

    async def trouble(self):
        [incident] = (await self.node.status())["incidents"]
        assert (incident["level"], incident["kind"]) == ("outage", "watch-behind")
        return incident["detail"]


@pytest.fixture
def scene(world):
    return Scene(world)
