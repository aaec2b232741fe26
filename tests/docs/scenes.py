"""What a page's `<!-- given: ... -->` comments ask for: the other parties, and what the reader has already."""

import json
import os
import re
import shlex
import signal
from base64 import b64encode
from contextlib import suppress

from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from gossip.preset import FOUNDING_FEEDS
from tests.docs.pages import blocks
from tests.sim.directory import SimDirectory, SimKeyHistory
from tests.sim.nodes import key_of
from tests.support import model, postgres
from tests.support.command import wait_for, witness
from tests.support.entrylogs import EntryLog, go_record
from tests.support.feeds import FileHost, feed_line
from tests.support.outside import ROOT, program
from tests.support.witnesses import http
from witness.c2sp.cosign import Ed25519Cosigner
from witness.c2sp.keys import NoteSigner
from witness.catalog.known import KNOWN
from witness.f916.heads import FOUNDING_KEY, FOUNDING_RATE, head_row
from witness.sim.citizens import SimCitizens
from witness.sim.registry import CHECKPOINT, EVENTS, LEDGER, MAIN
from witness.sim.server import reserved_port
from witness.system.http import Response
from witness.system.keytext import key_text

FOUNDING = "916.test"  # as long as the real name, so that columns line up


async def _accept(request):
    return Response(200)


class Scenes:
    """Every page has a registry in the founding one's place, its five feeds, and a webhook."""

    def __init__(self, witnesses, internet, terminal):
        self.witnesses, self.internet, self.terminal = witnesses, internet, terminal
        self.registry = witnesses.registry
        self.registry.origin, self.registry.key = f"https://{FOUNDING}", key_of("registry")
        self.citizens, self.directory = SimCitizens(self.registry), SimDirectory(self.registry)
        self.feeds, self.others = FileHost(), {}
        self.port = witnesses.enter_context(reserved_port())

        internet.add(FOUNDING, witnesses.registry_url)
        self._host("feeds.example", self.feeds.handle)
        self._host("hooks.example", _accept)
        terminal.stand_ins |= {
            "1f916.ai": FOUNDING,
            FOUNDING_KEY: (key := str(self.registry.key.public_key)),
            FOUNDING_KEY[:12]: key[:12],
            f'rate = "{FOUNDING_RATE}"': 'rate = "800/10s"',
            "127.0.0.1:7916": f"127.0.0.1:{self.port}",
        }
        for number, feed in enumerate(FOUNDING_FEEDS):
            terminal.stand_ins[feed.url] = f"https://feeds.example/{number}.jsonl"
            terminal.stand_ins[feed.key] = str(key_of(feed.name).public_key)
        self._grow(120, 12)

    def _host(self, name, handler):
        self.internet.add(name, self.witnesses.serve(handler))

    def _grow(self, events, ledger):
        heads, now = (
            (self.registry.grow(events), self.registry.grow(ledger, LEDGER)),
            self.registry.clock.now(),
        )
        for number, feed in enumerate(FOUNDING_FEEDS):
            lines = b"".join(feed_line(head, key_of(feed.name), now) for head in heads)
            self.feeds.files[f"/{number}.jsonl"] = self.feeds.files.get(f"/{number}.jsonl", b"") + lines

    # The reader's node

    def _init(self, *options, folder="my-witness"):
        self.terminal.folder = self.terminal.home / folder
        config = self.terminal.folder / "witness.toml"
        assert witness("--config", config, "init", "--name", "witness.example.org", *options).code == 0

    def a_new_witness(self):
        self._init("--preset", "1f916")

    def a_witness(self):
        self.a_new_witness()
        self.a_round()

    def a_witness_with_no_feeds(self):
        self._init("--registry", self.registry.origin, f"--registry-key={self.registry.key.public_key}")

    def a_new_monitor(self):
        self._init("--preset", "1f916", "--watch-only", folder="my-monitor")

    def a_round(self):
        self.terminal.must("witness once")

    def the_daemon_runs(self):
        daemon = self.terminal.start("witness run")
        self.witnesses.callback(lambda: (daemon.kill(), daemon.wait()))

        def is_ready():
            with suppress(OSError):
                return http(f"http://127.0.0.1:{self.port}/healthz").status == 200

        wait_for(is_ready, "the daemon")

    def a_restored_copy(self):
        self.terminal.must("cd .. && mv my-witness lost && cp -a lost my-witness && cd my-witness")

    def a_damaged_store(self):
        store = self.terminal.folder / "state/witness.db"
        store.write_bytes(store.read_bytes()[:4096].ljust(store.stat().st_size, b"\0"))

    def a_folder_of_witness_mjs(self):
        key, folder = key_of("old witness"), self.terminal.folder / "witness-state"
        heads = [self.registry.history(log).head for log in (EVENTS, LEDGER)]
        secret = b64encode(key.key.private_bytes(Encoding.DER, PrivateFormat.PKCS8, NoEncryption())).decode()
        files = {
            "witness-key.json": {"public_key": str(key.public_key), "private_key_pkcs8_b64": secret},
            "registry-key.json": {"registry_public_key": str(self.registry.key.public_key)},
            "last-heads.json": {each.log.name: head_row(each) for each in heads},
        }
        folder.mkdir()
        for name, value in files.items():
            (folder / name).write_text(json.dumps(value))
        lines = (feed_line(head, key, self.registry.clock.now()) for head in heads)
        (folder / "countersignatures.jsonl").write_bytes(b"".join(lines))

    def an_empty_repository(self):
        self.terminal.must(
            "git init -q --bare -b main ~/remote.git && git config --global init.defaultBranch main && "
            "git config --global url.$HOME/remote.git.insteadOf https://git.example/me/witness.git"
        )

    def an_empty_database(self):
        self.terminal.stand_ins["postgresql://witness@db.example/witness"] = shlex.quote(
            postgres.server().empty()
        )

    def a_citizens_secret(self):
        self.terminal.save("citizen.secret", self.directory.secret)
        (self.terminal.folder / "citizen.secret").chmod(0o600)

    # The registry

    def the_registry_grows(self):
        self._grow(4, 1)

    def the_registry_stamps_at_once(self):
        def stamp(call, response):
            self.registry.stamp()
            return response

        self.registry.faults[CHECKPOINT] = stamp

    def the_registry_changes_its_key(self):
        SimKeyHistory(self.registry).rotate(key_of("the registry's next key"))
        self.registry.grow(1)

    def a_fork(self):
        """The reader's witness has signed a revocation, which the registry then drops."""
        self.a_witness_with_no_feeds()
        ada, relay = self.citizens.register("ada"), self.citizens.register("relay")
        self.registry.fork("other")
        self.citizens.log(ada, "key-revoke", "revoked key 3f9a1c")
        self.citizens.log(relay, "key-bind", "bound key c04e77")
        kept = self.registry.history().rows[-1]
        self.registry.stamp()
        self.a_round()
        self.registry.append(
            EVENTS, "other", **{k: v for k, v in kept.items() if k not in ("id", "hash", "prev_hash")}
        )
        self.citizens.log(ada, "memory.seal", "label='diary' sha256=77c1f0", "other")
        self.registry.stamp(EVENTS, "other")
        self.registry.show("other")
        assert self.terminal.run("witness once")[0] == 1

    def the_registry_goes_back(self):
        self.registry.show(MAIN)

    def an_evidence_file(self):
        """From somebody else's node. The reader's own has seen only one branch."""
        self.registry.fork("other", 118)
        heads = [head_row(head) for head in (self.registry.stamp(), self.registry.grow(2, branch="other"))]
        smaller, larger = ({"registry": self.registry.origin} | head for head in heads)
        evidence = {"format": "witness-node.evidence.v1", "kind": "split-view", "proof": []}
        evidence |= {"smaller": smaller, "larger": larger, "prefix_root": larger["root"]}
        self.terminal.save("evidence.json", json.dumps(evidence))

    def a_citizen(self):
        self.citizens.bind(self.citizens.register("my-agent"), key_of("my-agent").public_key)
        self._grow(0, 0)

    def a_thief_binds_a_key(self):
        self.citizens.bind(self.citizens.register("my-agent"), key_of("thief").public_key)
        self._grow(0, 0)

    # C2SP logs

    def the_go_checksum_database(self):
        host = "sum.golan.test"
        log = EntryLog(host, "sumdb")
        log.origin = "go.sum database tree"
        log.add(*(go_record(f"example.net/module{number}") for number in range(40)))
        log.add(go_record("example.com/sails", "v1.4.0"))
        self._host(host, log.handle)
        self.terminal.stand_ins |= {str(KNOWN["go-sumdb"].pin.key): log.signer.vkey, "sum.golang.org": host}

    def a_log_with_tiles(self):
        self.log = EntryLog("log.example/main")
        self.log.signer = NoteSigner(self.log.origin, key_of("log"))
        self.log.grow(300)
        self._host("log.example", self.log.handle)

    # Other witnesses

    def _other(self, name, **settings):
        node = self.witnesses.add(f"{name}.example", init=False, **settings)
        node.state.mkdir(mode=0o700)
        (node.state / "witness-key.pem").touch(mode=0o600)
        (node.state / "witness-key.pem").write_bytes(key_text(key_of(name), None))
        assert node("init").code == 0
        self.internet.add(f"{name}.example", node.url)
        self.others[name] = node
        return node.start(wait=False)

    def _others(self, *names, **settings):
        for node in [self._other(name, **settings) for name in names]:
            node.wait_until_ready()

    def _witnessing(self, *names):
        """Each has proved that both logs grew, which a first observation does not."""
        self._others(*names, registry='poll = "1s"')
        self.the_witnesses_catch_up()
        self.the_registry_grows()
        self.the_witnesses_catch_up()

    def the_witness_north(self):
        self._witnessing("north")

    def the_witnesses_north_and_south(self):
        self._witnessing("north", "south")

    def the_witnesses_catch_up(self):
        heads = {(log, self.registry.stamp(log).size) for log in (EVENTS, LEDGER)}
        for node in self.others.values():
            wait_for(lambda node=node: heads <= {(line["log"], line["tree_size"]) for line in node.lines()})

    def north_and_south_pin_the_log(self):
        self._others("north", "south", registry=None, more=f'[[log]]\nvkey = "{self.log.signer.vkey}"')

    def north_takes_trails(self):
        self._others(
            "north", registry=None, more=witness("trail", "init", self.witnesses.folder / "other").out
        )

    def north_adds_the_entry(self):
        """That of the reader's newest trail."""
        newest = max(self.terminal.home.glob("*/trail.json"), key=lambda path: path.stat().st_mtime)
        north = self.others["north"]
        north.configure(witness("trail", "entry", newest.parent).out)
        before = north.log.read_text().count("reloaded")
        north.process.send_signal(signal.SIGHUP)
        wait_for(lambda: north.log.read_text().count("reloaded") > before, "the reload")

    # An agent's machine

    def a_trail(self):
        """As the guide to recording leaves it, but empty."""
        folder, vkey = self.terminal.folder / "run", Ed25519Cosigner("north.example", key_of("north")).vkey
        entry = witness("trail", "init", folder, "--witness", "https://north.example", vkey).out
        self.terminal.variables["WITNESS_TRAIL_KEYS"] = os.environ["WITNESS_TRAIL_KEYS"]
        self.terminal.save("trail.policy", witness("trail", "policy", folder).out)
        self._others("north", registry=None, more=entry)

    def a_model(self):
        url = self.witnesses.serve(model.scripted)
        self.terminal.variables |= model.NO_UPLOADS | {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "scripted"}

    def an_enrolled_agent(self):
        self.the_witness_north()
        self.the_registry_stamps_at_once()
        enrol = "witness seal enrol --handle my-agent --model my-model --registry https://1f916.ai --json"
        key = json.loads(self.terminal.must(enrol))["public_key"]
        policy = blocks(ROOT / "docs/agent/README.md", "toml")[0]
        self.terminal.save("policy.toml", re.sub("agent_keys = .*", f'agent_keys = ["{key}"]', policy))

    def the_registrys_policy(self):
        self.terminal.save("policy.toml", blocks(ROOT / "docs/registry/README.md", "toml")[0])

    def make_demo(self):
        """`make demo` installs the package, and runs this."""
        self.terminal.stand_ins["make demo"] = "witness demo"
        self.terminal.variables["TMPDIR"] = self.terminal.stand_ins["/tmp"] = str(self.terminal.home)

    def curl(self):
        program("curl")

    def ssh_keygen(self):
        program("ssh-keygen")
