"""The page in Chromium. It is one test, since starting the browser is most of the cost."""

import asyncio
import shlex

import pytest

from tests.support.chromium import CONTRAST
from tests.support.command import witness
from tests.support.gossip import rounds
from tests.support.page import LATER, fill_logs
from witness.web.server import listening
from witness.web.site import Site

MARKUP = "<img src=x onerror=alert(1)></svg><b>" + "w" * 60

SELECTED = (
    "(({value, selectionStart: from, selectionEnd: to}) => value.slice(from, to))(document.activeElement)"
)
CUT_OFF = """[...document.querySelectorAll(".scroll, textarea")]
  .filter((e) => e.scrollWidth > e.clientWidth || e.scrollHeight > e.clientHeight + 1).length"""
LOOK = "e => ['color', 'borderTopStyle'].map(p => getComputedStyle(e)[p]).concat(e.querySelector('use').href.baseVal)"


@pytest.fixture
async def alice(world):
    node = await world.node("alice", ["bob", "carol", "dave"], node='listen = "127.0.0.1:0"')
    async with listening(Site(node.ctx, asyncio.Event())) as node.served_at:
        yield node


async def test_a_fork_can_be_read_and_its_evidence_checked_from_either_copy(world, alice, tab, tmp_path):
    registry, requests, complaints = world.registry, [], []
    tab.on("request", lambda request: requests.append(request.url))
    tab.on("console", lambda message: complaints.append(message.text))
    registry.grow(6)
    registry.grow(1, MARKUP)
    for name in ("bob", "carol"):
        await world.node(name, ["alice"])
    await rounds(world, 2)
    registry.fork("other")
    registry.show("other", "carol")
    ours, theirs = registry.grow(5), registry.grow(3, branch="other")
    await rounds(world, 3)

    for url in (f"{alice.served_at}/", (alice.config.node.public_dir / "index.html").as_uri()):
        requests.clear()
        await tab.goto(url)
        assert await tab.inner_text("h1") == (
            "Saved copy: diverged" if url.startswith("file") else "Diverged"
        )
        drawn = await tab.locator(".fork").text_content()
        assert all(f"size {head.size}" in drawn and head.root.hex()[:12] in drawn for head in (ours, theirs))

        assert MARKUP in await tab.inner_text("#logs")
        assert await tab.locator("img, b").count() == 0
        assert await tab.locator("script").count() == 1  # the checker

        cells = tab.locator(".grid tbody td:nth-child(2) .badge")
        assert await cells.all_inner_texts() == ["agrees", "differs", "not compared"]
        agrees, unknown = [await cells.nth(row).evaluate(LOOK) for row in (0, 2)]
        assert all(one != other for one, other in zip(agrees, unknown, strict=True))

        async with tab.expect_download() as downloading:
            await tab.get_by_role("link", name="Download the evidence").click()
        download = await downloading.value
        await download.save_as(saved := tmp_path / download.suggested_filename)
        await tab.keyboard.press("Tab")
        await tab.keyboard.press("Control+A")
        words = shlex.split(await tab.evaluate(SELECTED))[1:]
        assert witness(*[saved if word == saved.name else word for word in words]).code == 0

        assert requests == [url]
        assert complaints == []

    backgrounds = set()
    for scheme in ("light", "dark"):
        await tab.emulate_media(color_scheme=scheme)
        backgrounds.add(await tab.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert await tab.evaluate(CONTRAST) >= 4.5
    assert len(backgrounds) == 2

    await alice.ctx.store.write(lambda tx: fill_logs(tx, 2))
    await tab.goto(f"{alice.served_at}/")
    await tab.set_viewport_size({"width": 320, "height": 640})
    await tab.click(".more summary")
    assert await tab.evaluate("document.documentElement.scrollWidth") == 320
    assert await tab.evaluate(CUT_OFF) == 0

    green, colour = tab.locator(".badge.ok").first, "e => getComputedStyle(e).color"
    fresh = await green.evaluate(colour)
    assert not await tab.is_visible("#aged")
    await tab.evaluate(LATER)
    assert await tab.is_visible("#aged")
    assert await green.evaluate(colour) != fresh

    # Were escaping ever to fail, the policy would still stop a script.
    with pytest.raises(Exception, match="Content Security Policy"):
        await tab.add_script_tag(content="document.title = 'ran'")
