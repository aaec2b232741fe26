"""Logs that remember what they saw signed, and offer a fork just below it.

The history grows through even sizes, and each fork has an odd size of its own. No proof links the two. So a
fork is never evidence, which would halt the witness, and is refused only because the witness remembers.
"""

from urllib.parse import parse_qsl, urlsplit

from tests.sim.tlog import SimLog
from witness.core import tree
from witness.f916.heads import head_row
from witness.sim.registry import CHECKPOINT, EVENTS, MAIN, answer, error

FORK = "fork"


class Forking:
    def __init__(self, origin):
        self.sim = SimLog(origin)
        self.signed = set()  # sizes
        self.offers = 0
        self.base = None  # while a fork is on offer: the largest size of the history that it extends

    def fork(self):
        if len(self.signed) > 1:
            self.base = sorted(self.signed)[-2]
            self.sim.fork(FORK, at=self.base)
            self.sim.grow(self.sim.grow(2) + 1 - self.base, FORK)

    def is_on_history(self, size, root):
        return size % 2 == 0 and root == self.sim.checkpoint(size).root

    def acknowledge(self, size, root):
        assert self.is_on_history(size, root), "it signed a second history"
        self.signed.add(size)


class ForkingRegistry(Forking):
    def __init__(self, registry):
        super().__init__(registry.origin.partition("//")[2])
        self._sign = registry.sign

    async def handle(self, request):
        url = urlsplit(request.url)
        if url.path.endswith(CHECKPOINT):
            if not self.base:
                self.sim.grow(2)
            shown = self.sim.checkpoint(branch=FORK if self.base else MAIN)
            return answer({"checkpoints": [head_row(self._sign(EVENTS, shown.size, shown.root))]})
        query = dict(parse_qsl(url.query))
        old, new, branch = int(query["from"]), int(query["to"]), MAIN
        if self.base and new == self.sim.grow(0, FORK):
            self.offers += 1
            if old <= self.base:
                branch = FORK
            else:
                self.base = None
        if old % 2 or (new % 2 and branch == MAIN):
            return error(404, "no checkpoint at that size")
        return answer(
            {"proof": [item.hex() for item in tree.consistency_proof(self.sim.branches[branch], old, new)]}
        )


class ForkingLog(Forking):
    _old = 0

    def request(self):
        if self.base:
            self._asked = self.sim.request(self.base, branch=FORK), self.sim.checkpoint(branch=FORK)
        else:
            self._asked = self.sim.request(self._old, self.sim.grow(2)), self.sim.checkpoint()
        return bytes(self._asked[0])

    def hear(self, response):
        assert b"stopped signing" not in response.body, "it stopped signing"
        assert response.status in (200, 409), response
        if response.status == 200:
            self.acknowledge(self._asked[1].size, self._asked[1].root)
            self._old = self._asked[1].size
        else:
            self._old = int(response.body)
            assert self._old >= max(self.signed, default=0), "it lost a head that it had cosigned"
        self.offers += bool(self.base)
        self.base = None
