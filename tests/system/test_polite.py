"""What a 429 holds back, and for whom. Each `Polite` here stands for another process."""

import pytest

from tests.sim.world import SimNetwork, VirtualClock
from tests.support.edge import Edge
from witness.core.errors import Outage
from witness.f916.client import RegistryClient
from witness.sim.registry import SimRegistry, error
from witness.sim.server import serving
from witness.system.client import Client
from witness.system.files import locked
from witness.system.hosts import Hosts
from witness.system.http import Request, Response
from witness.system.pace import Pace, announced_rate
from witness.system.polite import Polite

HOST = "https://shared.example"
HOUR = Response(429, b"", {"retry-after": "3600"})


class Site:
    def __init__(self, folder):
        self.folder, self.clock = folder, VirtualClock()
        self.answers, self.count = {}, 0
        self.network = SimNetwork({HOST: self.handle, "https://other.example": self.handle})

    async def handle(self, request):
        self.count += 1
        return self.answers.get(request.url.removeprefix(HOST), Response(200))

    def process(self, strangers=False):
        return Polite(self.network, Hosts(self.folder, self.clock), self.clock, strangers=strangers)

    async def reached(self, path, method="GET", *, strangers=False, **terms):
        before, url = self.count, path if "://" in path else HOST + path
        self.answer = await self.process(strangers).fetch(Request(url, method, **terms))
        return self.count > before


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "hosts")


@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("urgent", [False, True])
async def test_a_url_is_left_alone_for_as_long_as_it_asks(site, method, status, urgent):
    site.answers["/a/s3cr3t"] = Response(status, b"", HOUR.headers)
    assert await site.reached("/a/s3cr3t", method, urgent=urgent)
    site.clock.advance(3590)
    assert not await site.reached("/a/s3cr3t", method, urgent=urgent)
    assert (site.answer.status, site.answer.headers["retry-after"]) == (status, "10")
    assert not any(b"s3cr3t" in path.read_bytes() for path in site.folder.iterdir())
    site.clock.advance(9)
    assert await site.reached("/a/s3cr3t", method, urgent=urgent)
    assert site.clock.monotonic() == 3600


async def test_the_rest_of_the_host_pauses_for_a_minute_and_polls_and_alerts_not_at_all(site):
    site.answers["/a/feed"] = HOUR
    await site.reached("/a/feed")
    assert not await site.reached("/b/feed") and not await site.reached("/b/hook", "POST")
    assert await site.reached("/a/checkpoint", urgent=True) and await site.reached(
        "/hook", "POST", urgent=True
    )
    assert await site.reached("https://other.example/a/feed")
    site.clock.advance(60)
    assert await site.reached("/b/feed") and not await site.reached("/a/evidence.json")


async def test_one_that_keeps_refusing_cannot_keep_its_neighbours_paused(site):
    site.answers["/a/feed"] = Response(429, b"", {"retry-after": "60"})
    await site.reached("/a/feed")
    site.clock.advance(60)
    assert await site.reached("/a/feed") and await site.reached("/b/feed")


async def test_a_strangers_url_pauses_nothing_that_is_configured(site):
    site.answers["/a/theirs"] = HOUR
    await site.reached("/a/theirs", strangers=True)
    assert not await site.reached("/a/theirs", strangers=True)
    assert await site.reached("/a/ours")


async def test_one_accounts_quota_is_not_anothers(site):
    site.answers["/add"] = error(429, "spent")
    await site.reached("/add", "POST", account="one")
    assert not await site.reached("/add", "POST", account="one")
    assert await site.reached("/add", "POST", account="two") and await site.reached("/read")


async def test_a_clock_that_is_set_back_or_a_damaged_file_does_not_prolong_a_pause(site):
    site.answers["/feed"] = HOUR
    await site.reached("/feed")
    site.clock.jump(-86_400)
    assert await site.reached("/feed")
    next(site.folder.glob("*.json")).write_bytes(b'{"pauses": {"\xff')
    assert await site.reached("/feed") and not await site.reached("/feed")


async def test_a_folder_that_cannot_be_used_stops_nothing_and_the_pause_is_kept(site, tmp_path):
    site.answers["/feed"] = HOUR
    site.folder.touch()
    assert await site.reached("/feed") and not await site.reached("/feed")
    site.folder = tmp_path
    with locked(tmp_path, folder=True):
        assert await site.reached("/feed") and not await site.reached("/feed")


async def test_processes_together_keep_to_the_rate_that_a_registry_announces(site):
    edge = site.network.hosts[HOST] = Edge(SimRegistry().handle, site.clock)
    for _ in range(40):
        await RegistryClient(site.process(), HOST, Pace(site.clock)).checkpoint()
    assert (edge.refused, site.clock.monotonic()) == (0, 40)


async def test_a_429_for_side_work_does_not_stop_a_poll(site):
    site.answers |= {"/api/events": HOUR, "/api/checkpoint": Response(200, b'{"checkpoints": []}')}
    client = RegistryClient(site.process(), HOST, Pace(site.clock))
    for cause in ("HTTP 429", "asked us to wait"):
        with pytest.raises(Outage, match=cause):
            await client.get("/api/events", spare=True)
    assert (await client.checkpoint()).rows == []


@pytest.mark.parametrize(
    ("header", "rate"),
    [
        ('"edge";q=10;w=10', (8, 10)),
        ('"a";q=100;w=1, "b"; w=60; q=100', (80, 60)),
        ('"daily";q=100000;w=86400', None),
        ('"bytes";q=500;qu="content-bytes";w=10', None),
        ('"none";q=0;w=10', None),
        ("", None),
    ],
)
def test_a_policy_is_read_where_it_is_a_pace(header, rate):
    assert announced_rate({"ratelimit-policy": header}) == rate


async def test_real_clients_share_a_pause(tmp_path):
    asked = []

    async def refuse(request):
        asked.append(request.headers["user-agent"])
        return HOUR

    async with serving(refuse) as url:
        for _ in range(2):
            async with Client(contact="https://ops.example/") as client:
                assert (await client.fetch(Request(url, "POST", b"{}"))).status == 429
    assert len(asked) == 1 and asked[0].endswith(" (+https://ops.example/)")
