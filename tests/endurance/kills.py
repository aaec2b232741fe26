"""SIGKILL a loaded daemon again and again, and check after each kill that it kept its promises.

    python -m tests.endurance.kills [COUNT] [SEED]

Each life ends at a random moment, from before its recovery to well into its work. Meanwhile the registry
grows, two C2SP logs push, and readers take what the routes and the public folder show.

Every life is offered a fork. The parties branch off just below the newest head that anybody saw signed, and
offer the new branch first, with a good proof from the head before. A witness that forgot would sign it.

After each kill, the journal in the public folder must cover every head that anybody saw signed. Each life
must then sign with no command from an operator.
"""

import asyncio
import json
import os
import random
import signal
import sys
import traceback
from collections import Counter
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import witness.page
import witness.web.daemon  # noqa: F401  (these two, so that a forked life starts at once)
from tests.endurance.parties import ForkingLog, ForkingRegistry
from tests.support.dayfiles import checked_chain
from tests.support.witnesses import Witnesses
from witness.cli import execute
from witness.core.ed25519 import PublicKey
from witness.core.errors import Outage
from witness.core.head import LogId
from witness.signer import journal
from witness.sim.registry import EVENTS
from witness.sim.server import serving
from witness.system.client import Client
from witness.system.http import Request

LIVES_OF_A_WITNESS = 50  # then a new one begins, since each check reads the whole day file


class Nursery:
    """A process with no thread and no socket, which forks each life and reaps it."""

    def __init__(self):
        (orders, self._orders), (replies, writer) = os.pipe(), os.pipe()
        if not (pid := os.fork()):
            os.close(self._orders)
            try:
                self._serve(os.fdopen(orders), writer)
            finally:
                os._exit(0)
        os.close(orders), os.close(writer)
        self._pid, self._replies = pid, os.fdopen(replies)

    @staticmethod
    def _serve(orders, replies):
        while order := orders.readline():
            config, log = json.loads(order)
            if not (pid := os.fork()):
                os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT), 2)
                try:
                    os._exit(execute(["--config", config, "run"]))
                finally:
                    traceback.print_exc()
                    os._exit(70)
            orders.readline()  # at the end of the pipe too, so that no life outlasts the driver
            os.kill(pid, signal.SIGKILL)
            os.write(replies, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))

    def start(self, node):
        os.write(self._orders, json.dumps([str(node.config), str(node.log)]).encode() + b"\n")

    def kill(self):
        """Gives the exit code."""
        os.write(self._orders, b"\n")
        return int(self._replies.readline())

    def close(self):
        os.close(self._orders)
        os.waitpid(self._pid, 0)


class Trial:
    """One witness, through many lives."""

    def __init__(self, witnesses, nursery, chance, tally):
        self.nursery, self.chance, self.tally = nursery, chance, tally
        self.registry = ForkingRegistry(witnesses.registry)
        self.logs = [ForkingLog(f"log{number}.example/tree") for number in range(2)]
        self.witnesses = witnesses
        self.seen = {}  # each line that left the process, by seq

    def set_up(self, url):
        self.witnesses.registry_url = url
        logs = "".join(f'[[log]]\nvkey = "{log.sim.vkey}"\n' for log in self.logs)
        self.node = self.witnesses.add(registry='poll = "10ms"\nmirror = false', more=logs)

    async def run(self, lives):
        async with serving(self.registry.handle) as url:
            await asyncio.to_thread(self.set_up, url)
            for _ in range(lives):
                await self.live(self.a_random_while)
                self.tally["kills"] += 1
            await self.live(self.all_is_published)
        log = self.node.log.read_text()
        assert '"level": "error"' not in log and "Traceback" not in log, log[-2000:]
        self.tally["lines"] += len(self.seen)
        self.tally["cosignatures"] += sum(len(log.signed) for log in self.logs)
        self.tally["forks offered"] += sum(party.offers for party in (self.registry, *self.logs))

    async def live(self, until):
        for party in (self.registry, *self.logs):
            party.fork()
        self.nursery.start(self.node)
        async with Client() as self.http, asyncio.TaskGroup() as group:
            work = [self.read_routes, self.read_files, *(self.pusher(log) for log in self.logs)]
            load = [group.create_task(self.keep_at(step)) for step in work]
            try:
                async with asyncio.timeout(120):
                    await until()
            finally:
                code = self.nursery.kill()
                for task in load:
                    task.cancel()
        assert code == -signal.SIGKILL, self.node.log.read_text()[-2000:]
        for line in checked_chain(self.node.day_files):
            self.saw(line)
        self.check_journal()
        assert "store adopt" not in self.node.log.read_text(), "it stopped signing"

    def check_journal(self):
        path, key = self.node.public / journal.FILE, PublicKey.parse(self.node.key)
        found = journal.scan(path.read_bytes() if path.exists() else b"", [key])
        assert found.end or not path.exists(), "the journal is damaged"
        marks, chains = (read.marks, read.chains) if (read := found.read()) else ({}, {})
        origin = self.witnesses.registry.origin
        parties = {LogId(origin, EVENTS): self.registry} | {log.sim.pin.log: log for log in self.logs}
        for log, party in parties.items():
            size = marks[log].head.size if log in marks else 0
            assert size >= max(party.signed, default=0), "the journal lacks a head that it signed"
            assert not size or party.is_on_history(size, marks[log].head.root), "it signed a second history"
        seq = chains[origin].seq if origin in chains else 0
        assert seq >= max(self.seen, default=0), "the journal lacks a line that it released"

    async def a_random_while(self):
        """Counted from a stage of its life, so that a slow machine does not only ever kill the start."""
        if stage := self.chance.choice([None, self.progress, self.all_is_published]):
            await stage()
        await asyncio.sleep(self.chance.uniform(0, 0.08))

    async def progress(self):
        goals = [(party, len(party.signed)) for party in (self.registry, *self.logs)]
        while any(party.base or len(party.signed) == before for party, before in goals):
            await asyncio.sleep(0.002)

    async def all_is_published(self):
        await self.progress()
        last = max(self.seen)
        while len(self.node.lines()) < last:
            await asyncio.sleep(0.01)

    async def keep_at(self, step):
        while True:
            with suppress(Outage):  # it is not listening yet
                if await step():
                    continue
            await asyncio.sleep(0.01)

    def saw(self, line):
        assert self.seen.setdefault(line["seq"], line) == line, f"two lines have seq {line['seq']}"
        if line["status"] == "countersigned":
            self.registry.acknowledge(line["tree_size"], bytes.fromhex(line["root"]))

    async def read_routes(self):
        request = Request(f"{self.node.url}/v1/countersignatures", headers={"Accept": "text/event-stream"})
        rest = b""
        async with self.http.stream(request) as stream:
            async for chunk in stream.chunks:
                *whole, rest = (rest + chunk).split(b"\n")
                for text in whole:
                    if text.startswith(b"data: "):
                        self.saw(json.loads(text[6:]))

    async def read_files(self):
        """Drafts are read too: a crash would leave them for a publisher to find."""
        for path in self.node.day_files.glob("*.jsonl*"):
            with suppress(FileNotFoundError):
                *whole, torn = path.read_bytes().split(b"\n")
                assert not torn or path.suffix == ".tmp", f"{path.name} is torn"
                for text in whole[-3:]:
                    self.saw(json.loads(text))

    def pusher(self, log):
        async def push():
            answer = await self.http.fetch(Request(f"{self.node.url}/add-checkpoint", "POST", log.request()))
            log.hear(answer)
            return True

        return push


def main(count, seed):
    nursery, chance, tally = Nursery(), random.Random(seed), Counter()
    try:
        while (left := count - tally["kills"]) > 0:
            with TemporaryDirectory() as folder, Witnesses(Path(folder)) as witnesses:
                asyncio.run(Trial(witnesses, nursery, chance, tally).run(min(left, LIVES_OF_A_WITNESS)))
            print(", ".join(f"{number:,} {name}" for name, number in tally.items()), flush=True)
    finally:
        nursery.close()
    print("One history, every acknowledged head in the journal, no torn day file, no command needed.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000, int(sys.argv[2]) if sys.argv[2:] else 0)
