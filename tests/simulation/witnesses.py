"""One key: how its operator has set it up, the machines that hold it, and the places that it publishes to."""

from functools import partial

from tests.sim.nodes import key_of
from tests.simulation import folders, liar, records
from tests.simulation.destinations import Remote, Site
from tests.simulation.exits import Exits
from tests.simulation.machines import Machine
from tests.simulation.pusher import NOTE_NAME, PLAIN_ORIGIN, vkey_of
from witness.runtime.jobs import Stage
from witness.system.http import Response

ALERTS = "https://hook.example"
FEEDS = "https://files.example"


class Witness:
    def __init__(self, scene, name, peers, options):
        """`options` are those of `configuration`, and `runner`, `page` and `feed:NAME`."""
        self.world, self.name, self.peers, self.options = scene.world, name, peers, options
        self.disk, self.truth = scene.disk, scene.truth
        self._plain_key = vkey_of(scene.plain)
        self.exits = Exits(scene.truth, git="git" in options)
        self.remote = (
            Remote(scene.repository(self.world.folder / f"{name}.git")) if "git" in options else None
        )
        self.site = Site() if "command" in options else None
        self.destinations = [*filter(None, (self.remote, self.site))]
        self.machines, self.backups = [], []
        self.may_hear_of_itself = False  # a twin has been free to sign, or an adoption left a record unasked
        if self.site:
            self.world.hosts[f"https://{name}.site.example"] = self.site.serve

    @property
    def goes_on_from_git(self):
        return bool(self.remote) and not self.options & {"notes", "log"}

    def can_read(self, place):
        return place is self.remote or "read_back" in self.options

    def shares_blindly(self, place):
        """Adopted twins overwrite each other in a place that they cannot read."""
        return self.exits.has_adopted_twin and not self.can_read(place)

    def configuration(self, viewer):
        registry, has = self.world.registry, self.options.__contains__
        site = f"https://{self.name}.site.example"
        parts = [
            f'[node]\nname = "{self.name}"\npublish_first = {str(has("runner")).lower()}',
            f'[[registry]]\norigin = "{registry.origin}"\nkey = "{registry.key.public_key}"',
            f'url = "{registry.origin}/for/{viewer}"\nmirror = {str(has("mirror")).lower()}',
            f'note_name = "{NOTE_NAME}"' * has("notes"),
            f'[[log]]\norigin = "{PLAIN_ORIGIN}"\nvkey = "{self._plain_key}"' * has("log"),
            f'[[alert]]\nwebhook = "{ALERTS}"',
            f'[[peer]]\nkey = "{liar.KEY.public_key}"' * has("mallory"),
            '[[publish]]\ncommand = ["copy", "{public_dir}"]' * has("command"),
            f'read_back = "{site}"' * (has("command") and has("read_back")),
            '[[publish]]\ngit = "origin"' * has("git"),
            f'[[subscriber]]\nname = "reader"\nwebhook = "https://{viewer}.reader.example"'
            * has("subscriber"),
        ]
        for peer in self.peers:
            key = f'key = "{key_of(peer).public_key}"'
            parts.append(f'[[peer]]\nname = "{peer}"\nurl = "https://{peer}.example"\n{key}')
        for other in sorted(option[5:] for option in self.options if option.startswith("feed:")):
            parts.append(
                f'[[feed]]\nurl = "{FEEDS}/{other}/latest.jsonl"\nkey = "{key_of(other).public_key}"'
            )
        return "\n".join(parts)

    def add_machine(self, name):
        node = Machine(self, name)
        self.machines.append(node)
        self.world.nodes.append(node)
        self.world.hosts[f"https://{name}.reader.example"] = partial(self._take_webhook, node)
        return node

    async def init(self):
        node = self.add_machine(self.name)
        if self.remote:
            self.remote.clone(node.public_dir)
        if "page" not in self.options:  # it is slow to draw, and the node leaves an operator's own alone
            folders.write_files(node.public_dir, {"index.html": b"Our witness"})
        await node.start(init=True)
        await node.run(Stage.PUBLISH)

    async def _take_webhook(self, node, request):
        node.let_out("a subscriber", records.lines_of_page(request.body))
        return Response(200)
