"""The page's checker of evidence, against the command, on the same files."""

import asyncio
import json
from base64 import b64encode
from random import Random

import pytest

from tests.fuzz.mutate import mutate
from tests.page.vectors import (
    KEY,
    LOG,
    MARKUP,
    ML_DSA,
    ONE,
    TWO,
    Vector,
    by_log,
    fork,
    notes,
    oddities,
    row,
    vector,
    vectors,
)
from tests.support.chromium import CONTRAST
from tests.support.command import witness
from tests.support.curve import NEUTRAL, ODDITIES
from tests.support.firefox import firefox
from tests.support.outside import shared
from tests.support.page import show_a_fork
from witness.c2sp.keys import VerifierKey
from witness.c2sp.note import SignedNote
from witness.core.encoding import b64url

# Fills in the form for each file, and gives the text of each result.
FILL_IN = """async (cases) => {
  const part = (name) => document.getElementById(`check-${name}`), all = [];
  for (const [data, keys, oneLog] of cases) {
    const chosen = new DataTransfer();
    chosen.items.add(new File([Uint8Array.from(atob(data), (c) => c.charCodeAt(0))], "evidence.json"));
    part("file").files = chosen.files;
    part("source").value = "";
    part("keys").value = keys;
    part("one-log").checked = oneLog;
    part("keys").dispatchEvent(new Event("input", {bubbles: true}));
    part("run").click();
    await new Promise((done) => new MutationObserver((_, observer) => done(observer.disconnect()))
      .observe(part("results"), {childList: true}));
    all.push([...document.querySelectorAll(".result")].map((result) => result.textContent));
  }
  return JSON.stringify(all);
}"""
GOOD = vector("a fork", fork(row(ONE), row(TWO)), KEY, True)


async def in_page(page, cases):
    filled = [[b64encode(each.data).decode(), "\n".join(each.keys), each.one_log] for each in cases]
    return json.loads(await page.evaluate(f"({FILL_IN})({json.dumps(filled)})"))


def by_command(case, folder):
    (path := folder / "evidence.json").write_bytes(case.data)
    options = [word for key in case.keys for word in ("--key", key)] + ["--one-log"] * case.one_log
    found = witness("evidence", "verify", path, "--json", *options).json
    assert case.proved in (None, found["proved"]), case.name
    return sorted(found.get("evidence", [found]), key=lambda piece: not piece["proved"])


async def assert_agrees(page, cases, folder, may_lack=()):
    expected = await asyncio.to_thread(lambda: [by_command(case, folder) for case in cases])
    for case, pieces, shown in zip(cases, expected, await in_page(page, cases), strict=True):
        for piece, text in zip(pieces, shown, strict=True):
            if "Cannot check" in text and case.name in may_lack:
                continue
            if not piece["proved"]:
                assert "Not proved" in text and "Proved" not in text, (case, piece)
                continue
            heads = [f"size {head['tree_size']}, root {head['root']}" for head in piece["heads"]]
            limits = [limit.partition(" (--")[0].replace("`", '"') for limit in piece["not_proved"]]
            told = [
                f"Proved: {piece['kind']}",
                piece["summary"],
                *heads,
                *limits,
                *(k[:300] for k in piece["keys"]),
            ]
            assert [words for words in told if words not in text] == [], (case, text)


@pytest.fixture
async def alice(serve):
    node = await serve()
    await show_a_fork(node)
    node.saved = (node.config.node.public_dir / "index.html").as_uri()
    return node


async def test_chromium_agrees_with_the_command_on_every_vector_and_on_spoiled_ones(alice, tab, tmp_path):
    await tab.goto(alice.saved)
    cases, rng = vectors(), Random(0)
    proofs = [each for each in cases if each.proved and " and " not in each.name]
    spoiled = [
        Vector(each.name, mutate(each.data, rng), each.keys, None, each.one_log) for each in proofs * 8
    ]
    await assert_agrees(tab, cases + spoiled, tmp_path, may_lack={"ML_DSA_44"})
    assert await tab.locator("img, b").count() == 0


async def test_firefox_agrees_or_says_that_it_cannot_check(alice, tmp_path, port):
    async with firefox(tmp_path / "profile", tmp_path, port) as page:
        await page.goto(alice.saved)
        await assert_agrees(page, vectors(), tmp_path, may_lack={"ML_DSA_44", "smallOrderPoint"})


async def test_real_logs_signatures_verify(alice, tab):
    """No real fork is at hand. A head beside itself is refused only after both signatures have verified."""
    lines = shared("data/c2sp/keys.txt").read_text().splitlines()
    keys, cases = [VerifierKey.parse(line) for line in lines if line and line[0] != "#"], []
    for path in shared("data/c2sp/checkpoints").iterdir():
        note = SignedNote.parse(text := path.read_text())
        document = fork({"note": text}, {"note": text}) | {"prefix_root": note.checkpoint.root.hex()}
        cases += [vector(found.key.type.name, document, str(found.key), False) for found in note.verify(keys)]
    assert len({case.name for case in cases}) == 5
    await tab.goto(alice.saved)
    for case, [text] in zip(cases, await in_page(tab, cases), strict=True):
        assert "the two heads agree" in text or "lacks ML-DSA-44" in text, case


async def test_a_reader_checks_either_copy_with_no_request(world, alice, tab, tmp_path):
    requests, complaints = [], []
    tab.on("request", lambda request: requests.append(request.url))
    tab.on("console", lambda message: complaints.append(message.text))
    tab.on("pageerror", complaints.append)
    await tab.set_viewport_size({"width": 320, "height": 640})
    (tmp_path / "theirs.json").write_text(json.dumps(notes(by_log, MARKUP + "w" * 80)))

    async def check(key):
        await tab.get_by_label("The log's key").fill(key)
        assert await tab.locator(".result").count() == 0
        await tab.get_by_role("button", name="Check", exact=True).click()
        title = await tab.inner_text(".result h3")
        assert await tab.evaluate("document.documentElement.scrollWidth") == 320
        for scheme in ("light", "dark"):
            await tab.emulate_media(color_scheme=scheme)
            assert await tab.evaluate(CONTRAST) >= 4.5
        return title

    for url in (f"{alice.served_at}/", alice.saved):
        requests.clear()
        await tab.goto(url)
        assert (
            await check(str(world.registry.key.public_key)) == "Proved: split-view in the log identity_events"
        )
        assert await check(KEY) == "Not proved"
        await tab.get_by_label("The evidence", exact=True).select_option(label="A file of yours")
        assert await check(LOG.vkey) == "Cannot check"
        await tab.get_by_label("An evidence file").set_input_files(tmp_path / "theirs.json")
        assert MARKUP.replace("\u202e", "\\u{202e}") in await check(f"{LOG.vkey[:30]}\n{LOG.vkey[30:]}\n")
        assert (requests, complaints) == ([url], [])


async def test_what_is_no_usable_key_or_too_large_cannot_be_checked(alice, tab):
    keys = [
        "",
        KEY[:-1],
        b64url(NEUTRAL),
        LOG.vkey.replace("log", "gol", 1),
        f"PRIVATE+KEY+{LOG.vkey}",
        f"{KEY}\nx",
    ]
    cases = [GOOD._replace(keys=[key]) for key in keys]
    cases += [
        GOOD._replace(data=data) for data in (GOOD.data + b" " * (8 << 20), b"[" + b"0," * 10_000 + b"0]")
    ]
    await tab.goto(alice.saved)
    assert [text[:12] for [text] in await in_page(tab, cases)] == ["Cannot check"] * len(cases)


def lacking(algorithm):
    return f"""{{
      const real = crypto.subtle.importKey.bind(crypto.subtle);
      crypto.subtle.importKey = async (...args) => {{
        if ((args[2].name ?? args[2]) === "{algorithm}") throw new DOMException("", "NotSupportedError");
        return real(...args);
      }};
    }}"""


def judging(signatures, verdict):
    """A browser that says so of each signature whose first half is one of these's."""
    return f"""{{
      const real = crypto.subtle.verify.bind(crypto.subtle), points = {[[*each[:32]] for each in signatures]};
      crypto.subtle.verify = async (...args) =>
        points.some((point) => `${{point}}` === `${{args[2].slice(0, 32)}}`) ? {json.dumps(verdict)} : real(...args);
    }}"""


async def test_a_browser_that_lacks_an_algorithm_or_judges_otherwise_gives_no_verdict(alice, tab):
    odd = {each.name: each for each in oddities()}
    both = vector("both", notes(lambda c: by_log(c) + ML_DSA.cosign(c, 1)), [ML_DSA.vkey, LOG.vkey], True)
    only = both._replace(data=json.dumps(notes(lambda c: ML_DSA.cosign(c, 1))).encode())
    strict, lax = judging([NEUTRAL], False), judging([ODDITIES["cofactored"][1](b"")], True)
    for change, case, words in (
        (lacking("Ed25519"), GOOD, "Cannot checkWhy: this browser lacks Ed25519"),
        (lacking("ML-DSA-44"), only, "Cannot checkWhy: this browser lacks ML-DSA-44"),
        (lacking("ML-DSA-44"), both, "Proved"),
        (
            "delete Crypto.prototype.subtle",
            GOOD,
            "Cannot checkWhy: a browser offers WebCrypto only over HTTPS",
        ),
        (
            "crypto.subtle.digest = () => Promise.reject(new TypeError()); 0",
            GOOD._replace(keys=[LOG.vkey]),
            "Cannot",
        ),
        (strict, odd["smallOrderPoint"], "Cannot check"),
        (strict, GOOD, "Proved"),
        (lax, odd["cofactored"], "Cannot check"),
    ):
        await tab.goto(alice.saved)
        await tab.evaluate(f"() => {{ {change} }}")
        [[text]] = await in_page(tab, [case])
        assert text.startswith(words), text


async def test_with_scripts_off_the_page_says_that_it_cannot_check(alice, tab):
    page = await tab.context.browser.new_page(java_script_enabled=False)
    await page.goto(alice.saved)
    assert "Cannot check here" in await page.inner_text("#check")
    assert not await page.is_visible("#check-run")
