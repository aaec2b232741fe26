"""What Apprise sends to services with limits, and to those that keep incidents open."""

import asyncio
import json
from types import SimpleNamespace

import pytest
from apprise.plugins import pagerduty

from tests.ops.support import Receiver
from tests.ops.test_alerting import fork
from tests.ops.test_channels import alert, channel
from tests.ops.test_summaries import after, set_failing
from witness.core.errors import Outage
from witness.core.findings import Kind
from witness.incidents.channels import Apprise
from witness.incidents.text import as_text
from witness.incidents.wording import drill
from witness.sim.registry import CONSISTENCY, error
from witness.sim.server import serving_in_thread
from witness.system import apprise_job
from witness.system.http import Response

PAGER = 'apprise = "pagerduty://routing@token"'
LONG = {"detail": "é" * 600, "registry": "r" * 80, "log": "l" * 80, "subject": "s" * 80}
DRILL = drill("2026-01-01T00:00:00.000Z", "witness.example.org", None)


class PagerDuty:
    """The Events API v2."""

    def __init__(self):
        self.open = {}

    async def __call__(self, request):
        event = json.loads(request.body)
        if event["event_action"] == "resolve":
            self.open.pop(event["dedup_key"], None)
        elif len(event["payload"]["summary"]) > 1024 or len(event.get("dedup_key", "")) > 255:
            return Response(400)
        else:
            self.open.setdefault(event.get("dedup_key", object()), event["payload"])
        return Response(202)

    @property
    def titles(self):
        return [payload["summary"].partition(":")[0] for payload in self.open.values()]


@pytest.fixture(autouse=True)
def in_this_process(monkeypatch):
    """Where Apprise's fixed addresses can be turned to loopback."""

    async def run(self, job):
        if problem := await asyncio.to_thread(apprise_job.attempt, job | {"url": self._url}):
            raise Outage(problem)

    monkeypatch.setattr(Apprise, "_run", run)


@pytest.fixture
def pager(monkeypatch):
    with serving_in_thread(service := PagerDuty()) as url:
        monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, "us", url)
        yield service


async def test_pagerduty_takes_every_alert_and_keeps_its_whole_text(tmp_path, pager):
    alerts = [DRILL, *(alert(id=kind, kind=kind, level=kind.level, **LONG) for kind in Kind)]
    for each in alerts:
        await channel(tmp_path, PAGER).send(each)
    for each, payload in zip(alerts, pager.open.values(), strict=True):
        assert each["happened"] in payload["summary"]
        assert f"Incident: {each['id']}" in payload["summary"]
        assert each["next"] in payload["custom_details"]["alert"]


async def test_a_usual_fork_still_says_what_to_do(tmp_path, pager):
    await channel(tmp_path, PAGER).send(sent := alert(detail="two roots " * 30))
    (payload,) = pager.open.values()
    assert sent["next"] in payload["summary"]
    assert sent["does_not_prove"] in payload["summary"]


async def test_pagerduty_pages_again_on_escalation_and_ends_up_with_nothing_open(world, pager):
    registry = world.registry
    registry.grow(4)
    node = await world.node("alice", registry="mirror = false", more=f"[[alert]]\n{PAGER}")

    async def withhold():
        registry.grow()
        registry.faults[CONSISTENCY] = lambda *_: error(404, "no")
        for seconds in (30, 700, 3600):
            await after(node, seconds)
        assert pager.titles == ["[OUTAGE] proof-unavailable", "[SUSPECT] proof-withheld"]

    await node.run()
    await withhold()
    registry.faults.clear()
    await after(node, 3600)
    assert pager.titles == []
    await withhold()
    fork(registry)
    registry.grow(1, branch="other")
    await after(node, 3600)
    assert pager.titles == ["[DIVERGED] split-view"]


async def test_pagerduty_keeps_a_summary_open_until_its_last_incident_ends(world, pager):
    node = await world.node("alice", more=f"[[alert]]\n{PAGER}")
    await set_failing(node, "abcde")
    for names in ("", "abcd", "e"):
        await set_failing(node, names, None)
        await after(node, 600)
        assert pager.titles == ["[OUTAGE] unreachable"] * (names != "e")


async def test_a_key_in_the_url_is_left_as_the_operator_wrote_it(tmp_path, pager):
    await channel(tmp_path, PAGER[:-1] + '?dedup=mine"').send(alert())
    assert list(pager.open) == ["mine"]


@pytest.mark.parametrize(
    ("url", "limit"),
    [
        ("twilio://AC" + "a" * 32 + ":" + "b" * 32 + "@15550100001/15550100002", 160),
        ("splunk://routing@key", 400),
        ("pover://" + "u" * 30 + "@" + "t" * 30, 1024),
        ("discord://" + "1" * 18 + "/" + "t" * 64, 2000),
        ("tgram://123456789:abcdefg_hijklmnop/100", 4096),
    ],
    ids=lambda value: str(value).partition(":")[0],
)
async def test_what_apprise_hands_to_a_service_fits_it(tmp_path, monkeypatch, url, limit):
    sent = []
    service = apprise_job.apprise.Apprise.instantiate(url)
    monkeypatch.setattr(
        type(service), "send", lambda self, **piece: not sent.append(SimpleNamespace(**piece))
    )
    for each in (alert(**LONG), DRILL):
        await channel(tmp_path, f'apprise = "{url}"').send(each)
        piece = sent.pop()
        assert len(piece.body) + len(piece.title) * service.overflow_amalgamate_title <= limit
        assert len(piece.title) <= service.title_maxlen
        assert each["title"][1:6] in piece.title + piece.body
        assert each["id"] in piece.body
    assert sent == []


async def test_ntfy_gets_no_more_than_it_shows_as_a_message(tmp_path):
    with serving_in_thread(hook := Receiver()) as url:
        await channel(tmp_path, f'apprise = "{url.replace("http", "ntfy")}/topic"').send(
            alert(detail="€" * 1200)
        )
    assert 2000 < len(hook.bodies[0]["message"].encode()) <= 4096


def test_a_drill_is_no_shorter_than_any_real_alert():
    for event in ("opened", "resolved"):
        for kind in Kind:
            real = alert(event, kind=kind, level=kind.level, resolution="r" * 600, **LONG)
            assert len(real["title"] + as_text(real)) <= len(DRILL["title"] + as_text(DRILL))
    assert len(json.dumps(DRILL)) > 8000
