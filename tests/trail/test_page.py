"""`witness trail replay --html`."""

import asyncio
import re

import pytest
from playwright.async_api import async_playwright

from tests.page.test_browser import MARKUP
from tests.support.chromium import CONTRAST, FLAGS
from tests.support.command import witness
from tests.support.outside import program
from tests.trail.parties import lines_of, own_policy, put_lines, record_run
from witness.trail import Entry, Input, ToolCall, ToolResult, Trail
from witness.trail.recording import Recording


@pytest.fixture
def page(path, tmp_path):
    def write(*options):
        (file := tmp_path / "replay.html").unlink(missing_ok=True)
        return witness("trail", "replay", path, "--html", file, *options).code, file.read_text()

    return write


def verdict(html):
    """The word, its colour, and the zone of each event."""
    level, word = re.search(r'class="verdict (\w+)">\s*<h1>(.*?)</h1>', html).groups()
    return word, level, re.findall(r'class="event (\w+)', html)


def test_it_says_how_far_it_is_anchored_and_under_whose_keys(anchored, path, page):
    policy = own_policy(path)
    code, html = page(*policy)
    assert (code, verdict(html)) == (0, ("Intact", "ok", ["covered"] * 10))
    assert "own record was compared" in html and "own record was compared" not in page(*policy, "--online")[1]
    record_run(anchored, 2)
    code, html = page(*policy)
    assert (code, verdict(html)) == (4, ("Partly proved", "outage", ["covered"] * 10 + ["unanchored"] * 2))
    assert "maker brought: events 0 to 9" in html and "Not anchored: events 10 to 11" in html
    code, html = page("--allow-unanchored")
    assert (code, verdict(html)) == (0, ("Not proved", "outage", ["folder"] * 10 + ["unanchored"] * 2))


def test_a_broken_trail_is_red_and_stops_at_the_break(anchored, path, page):
    policy = own_policy(path)
    put_lines(path, lines_of(path)[:6] + lines_of(path)[7:])
    code, html = page(*policy)
    assert (code, verdict(html)) == (1, ("Broken", "diverged", ["broken"] * 6))
    assert "Event 6: it was deleted" in html


def test_an_incomplete_recording_is_not_green(anchored, path, page):
    Recording(anchored, "test", "recorder")
    anchored.anchor()
    code, html = page(*own_policy(path), "--allow-incomplete")
    assert (code, verdict(html)[:2]) == (0, ("Incomplete", "outage")) and "has no end" in html


def test_it_holds_only_what_was_asked_for_and_says_so(trail, path, page, tmp_path):
    trail.redact([3])
    trail.record(ToolResult("x" * 5000 + "the end"), actor="agent")
    html = page()[1]
    assert "secret-2." in html and "secret-3." not in html and "(redacted)" in html
    assert "the end" not in html and "1,007 more characters" in html and "the end" in page("--full")[1]
    html = page("--events", "1,5")[1]
    assert set(re.findall(r"secret-\d", html)) == {"secret-1", "secret-5"} and "only 2 of the 12" in html
    html = page("--no-payloads")[1]
    assert "secret-" not in html and len(verdict(html)[2]) == 12 and "holds no payloads" in html
    assert (tmp_path / "replay.html").stat().st_mode & 0o777 == 0o600


def test_it_overwrites_nothing(trail, path):
    before = lines_of(path)
    assert witness("trail", "replay", path, "--html", path / "events.jsonl").code == 2
    assert lines_of(path) == before


def test_too_many_events_are_refused(path, tmp_path):
    record_run(Trail.create(path), 10_001)
    refused = witness("trail", "replay", path, "--html", tmp_path / "page")
    assert refused.code == 2 and "--events" in refused.err and not (tmp_path / "page").exists()


# For each row, the lanes that reach its top and those that leave its bottom.
EDGES = """() => [...document.querySelectorAll(".event svg")].map((svg) => {
  const ends = (y) => [...new Set([...svg.querySelectorAll("line, path")].flatMap((shape) =>
    [0, shape.getTotalLength()].map((at) => shape.getPointAtLength(at))
      .filter((point) => Math.abs(point.y - y) < 1).map((point) => point.x)))].sort((a, b) => a - b);
  return [ends(0), ends(svg.parentElement.clientHeight)];
})"""


def test_in_a_browser_the_branches_join_up_and_others_text_stays_text(path, page, tmp_path):
    Trail.create(path, origin=MARKUP.replace(" ", "/")).record_many(
        [
            Entry(Input("user", MARKUP + "\u202e\n</pre><script>alert(1)</script>"), MARKUP),
            Entry(ToolCall("tides"), "one", [0]),
            Entry(ToolCall("weather"), "two", [0]),
            Entry(ToolResult(error="no gauge"), "one", [1]),
            Entry(ToolResult({MARKUP: 1}), "two", [2]),
            Entry(ToolCall("sail"), "lead", [3, 4]),
        ]
    )
    assert "\u202e" not in page()[1]

    async def look():
        async with async_playwright() as driver:
            browser = await driver.chromium.launch(executable_path=program("chromium"), args=FLAGS.split())
            tab, seen = await browser.new_page(), []
            tab.on("request", lambda request: seen.append(request.url))
            tab.on("console", lambda message: seen.append(message.text))
            await tab.goto(url := (tmp_path / "replay.html").as_uri())
            for row in await tab.locator("summary").all():
                await row.click()
            assert MARKUP in await tab.locator("#e0 pre").last.inner_text()
            assert seen == [url] and await tab.locator("script, img").count() == 0
            for width, scheme in ((1280, "light"), (360, "dark")):
                await tab.set_viewport_size({"width": width, "height": 800})
                await tab.emulate_media(color_scheme=scheme)
                assert await tab.evaluate("document.documentElement.scrollWidth") <= width
                assert await tab.evaluate(CONTRAST) >= 4.5
                tops, bottoms = zip(*await tab.evaluate(EDGES), strict=True)
                assert [len(lanes) for lanes in bottoms] == [1, 2, 2, 2, 2, 0] and tops == ([], *bottoms[:-1])
            await browser.close()

    asyncio.run(look())


def test_without_the_key_it_shows_the_branches_and_no_payload(anchored, path, page, monkeypatch, tmp_path):
    policy = own_policy(path)
    anchored.redact([2], fields=["arguments.query"])
    anchored.anchor()
    assert "secret-1." in page()[1] and "secret-2." not in page()[1] and "(partly redacted)" in page()[1]
    monkeypatch.setenv("WITNESS_TRAIL_KEYS", str(tmp_path / "none"))
    code, html = page(*policy)
    assert (code, verdict(html)[0], html.count("(encrypted)")) == (0, "Intact", 10) and "secret-" not in html
