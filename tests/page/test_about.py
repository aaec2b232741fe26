"""The page that the witness network's rules ask for."""

import re
from html import unescape

from witness.config.load import parse
from witness.keys.bastion import key_hash, own_key

LIST = "https://testing.witness-network.org/log-list.1"
ABOUT = '[about]\noperator = "Example <b>Org</b>"\ntext = "A test\\nwitness.\\n\\nIn a cupboard."\n'
PUBLIC = 'public_url = "https://witness.example/w/"\ncontact = "ops@example.org"'


def fields(page):
    return [unescape(text) for text in re.findall(r"<textarea[^>]*>([^<]*)", page)]


async def both_copies(node):
    await node.run()
    saved = (node.config.node.public_dir / "about.html").read_text()
    assert (await node.get("/about")).body.decode() == saved.replace('"index.html"', '"./"')
    return saved


async def test_it_gives_all_that_the_rules_ask_for(serve, port):
    bastion = f'[[bastion]]\naddress = "127.0.0.1:{port}"\n'
    node = await serve(f'{ABOUT}{bastion}[[log_list]]\nurl = "{LIST}"\nrefresh = "90m"', node=PUBLIC)
    key = own_key(node.config, node.config.bastion[0], frozenset()).public_key
    behind = f"https://127.0.0.1:{port}/{key_hash(key)}"
    page = await both_copies(node)
    [cosigner] = node.ctx.identity.cosigners(0)
    urls = [
        prefix + route
        for prefix in ("https://witness.example/w", behind)
        for route in ("/add-checkpoint", "")
    ]
    assert fields(page) == [cosigner.vkey, *urls, LIST]
    for words in ("every 90 minutes", "Example &lt;b&gt;Org", "ops@example.org", ">A test witness.<"):
        assert words in page
    assert 'id="lacks"' not in page and "sign-subtree" not in page
    assert 'href="about"' in (await node.get("/")).body.decode()
    assert 'href="about.html"' in (node.config.node.public_dir / "index.html").read_text()


async def test_a_lists_url_is_shown_only_if_it_is_known_to_be_public(serve):
    hidden = [
        "https://lists.example/SECRET",
        f"{LIST}?token=SECRET",
        "https://x.witness-network.org.example/SECRET",
    ]
    lists = "".join(f'[[log_list]]\nurl = "{url}"\n' for url in (*hidden, "https://lists.example/open"))
    page = await both_copies(await serve(f'{ABOUT}public_lists = ["https://lists.example/open"]\n{lists}'))
    assert "SECRET" not in page and fields(page)[1:] == ["https://lists.example/open"]


async def test_it_says_what_the_witness_lacks_and_offers_no_url_that_would_refuse(serve):
    node = await serve(
        f'{ABOUT}[[log_list]]\nurl = "{LIST}"\nrefresh = "8d"', node=f"{PUBLIC}\nwatch_only = true"
    )
    page = await both_copies(node)
    assert fields(page) == [LIST]
    assert (
        "lacks an Ed25519 cosignature key; a URL that takes checkpoints; reading its lists at least weekly."
        in page
    )


async def test_it_is_written_once_goes_with_its_section_and_spares_the_operators_own(world, serve):
    node = await serve(ABOUT)
    path = node.config.node.public_dir / "about.html"
    await node.run()
    first = path.stat().st_ino
    world.clock.advance(3 * 86400)
    await node.run()
    assert path.stat().st_ino == first

    with_about, node.config = node.config, parse('[node]\nname = "alice"', world.folder / "alice")
    await node.start()
    await node.run()
    assert (path.exists(), (await node.get("/about")).status) == (False, 404)

    path.write_text("<h1>Mine</h1>")
    for config in (node.config, with_about):
        node.config = config
        await node.start()
        await node.run()
        assert path.read_text() == "<h1>Mine</h1>"
