"""index.html in public_dir."""

import shutil

from witness.store.sqlite import SqliteConnection


def page_of(node):
    return node.config.node.public_dir / "index.html"


def test_once_writes_the_page_before_a_publisher_runs(witnesses):
    witnesses.registry.grow(1234)
    # Only the first publication is kept.
    node = witnesses.add(
        registry="mirror = false",
        more='[[publish]]\ncommand = ["sh", "-c", "test -e sent.html || cp $WITNESS_PUBLIC_DIR/index.html sent.html"]',
    )
    assert node("once").code == 0
    assert "<strong>1,234</strong>" in (node.folder / "sent.html").read_text()


async def test_an_idle_runner_leaves_the_page_alone(world):
    world.registry.grow(3)
    node = await world.node("alice", ["bob"], node="publish_first = true")
    bob = await world.node("bob", ["alice"])

    async def fresh_run(seconds):
        world.clock.advance(seconds)
        node.db.close()
        node.db = SqliteConnection(None)
        shutil.rmtree(node.config.node.state_dir)
        await node.start()
        await node.run()
        return page_of(node).read_text()

    await bob.run()
    await node.run()
    first = page_of(node).read_text()
    assert "This is a saved copy, written on" in first
    assert " ago<" not in first
    assert await fresh_run(900) == await fresh_run(900) == first

    world.registry.grow(1)
    assert "<strong>4</strong>" in await fresh_run(900)


async def test_a_page_with_no_news_is_renewed_each_day(world):
    world.registry.grow(3)
    node, pages = await world.node("alice", node="watch_only = true"), []
    for hours in (0, 5, 19):
        world.clock.advance(hours * 3600)
        await node.run()
        pages.append(page_of(node).read_text())
    assert pages[0] == pages[1] != pages[2]


async def test_an_incident_and_its_end_are_news(world):
    world.registry.grow(3)
    node = await world.node("alice")
    await node.run()
    for cut, headline in (({world.registry.origin}, "outage"), (set(), "compared with nobody")):
        node.network.cut = cut
        world.clock.advance(600)
        await node.run()
        assert f"<h1>Saved copy: {headline}</h1>" in page_of(node).read_text()


async def test_the_operators_own_page_is_not_replaced(world):
    node = await world.node("alice")
    page_of(node).parent.mkdir(exist_ok=True)
    page_of(node).write_text("<h1>Ours</h1>")
    await node.run()
    assert page_of(node).read_text() == "<h1>Ours</h1>"
