"""Which entries each kind of watch finds, through a whole node."""

from hashlib import sha256

import pytest
from cryptography import x509

from tests.support.entrylogs import (
    KEY_INFO,
    certificate,
    ct_entry,
    der,
    go_record,
    rekor_entry,
    sigsum_leaf,
    tile_leaf,
)
from witness.core.ed25519 import PrivateKey
from witness.f916.citizens import thumbprint
from witness.sim.registry import LEDGER
from witness.watch.proofs import check


async def found(scene, log, watch, yes, no):
    """The alerts of `yes`, having seen that they are the only ones, and that each is proved."""
    log.add(no[0], yes[0])
    assert await scene.watch(watch) == []
    log.add(*no)
    first = log.add(*yes)
    alerts = await scene.round()
    assert [(a["kind"], a["index"]) for a in alerts] == [("match", first + n) for n in range(len(yes))]
    assert [check(alert, log.signer.key).at for alert in alerts] == [alert["index"] for alert in alerts]
    assert await scene.level() == "ok" and await scene.round() == []
    return alerts


async def test_a_domain_covers_its_subdomains_and_the_wildcard_above_it(scene):
    nul = der(certificate("shop.example.com-.evil.example")).replace(b".com-.", b".com\0.")
    yes = [
        ct_entry("other.example", "shop.example.com"),
        ct_entry("a.b.SHOP.example.com", pre=True),
        ct_entry("*.shop.example.com"),
        ct_entry("*.example.com"),
        ct_entry(common_name="shop.example.com."),
        tile_leaf(nul),
    ]
    others = (
        "example.com",
        "myshop.example.com",
        "shop.example.com.evil.example",
        "*.com",
        "*.a.example.com",
    )
    no = [*map(ct_entry, others), ct_entry(x509.RFC822Name("me@other.example"))]
    alerts = await found(scene, scene.log(api="static-ct"), 'domain = "Shop.Example.com."', yes, no)
    assert alerts[1]["detail"].endswith(
        "a precertificate for a.b.SHOP.example.com, from Example CA, serial 1234, valid 2027-01-15 to 2027-04-15"
    )
    assert all(alert["detail"].isprintable() for alert in alerts)


async def test_a_precertificate_is_read_from_the_part_that_the_head_covers(scene):
    ours, theirs = certificate("example.com"), certificate("other.example")
    yes, no = (
        tile_leaf(ours.tbs_certificate_bytes, der(theirs)),
        tile_leaf(theirs.tbs_certificate_bytes, der(ours)),
    )
    await found(scene, scene.log(api="static-ct"), 'domain = "example.com"', [yes], [no])


async def test_a_module_covers_the_paths_below_it(scene):
    yes = [go_record("example.com/acme"), go_record("example.com/Acme/tool/v2", "v2.1.0")]
    no = [go_record("example.com/acmeco"), go_record("evil.example/example.com/acme")]
    alerts = await found(scene, scene.log(api="sumdb"), 'module = "example.com/acme"', yes, no)
    assert "the module example.com/Acme/tool/v2 v2.1.0 h1:" in alerts[1]["detail"]


@pytest.mark.parametrize("spelling", [lambda key: sha256(key).hexdigest().upper(), bytes.hex])
async def test_a_sigsum_key_is_found_by_its_hash_or_by_itself(scene, spelling):
    ours, theirs = b"a" * 32, b"b" * 32
    yes, no = [sigsum_leaf(ours, n) for n in range(3)], [sigsum_leaf(theirs, n) for n in range(250)]
    log = scene.log(api="sigsum")
    log.add(no.pop())
    assert await scene.watch(f'key_hash = "{spelling(ours)}"') == []
    log.add(yes[0], *no, *yes[1:])
    alerts = await scene.round()
    assert [check(alert, log.signer.key).at for alert in alerts] == [1, 251, 252]


def fulcio(number, text):
    oid = x509.ObjectIdentifier(f"1.3.6.1.4.1.57264.1.{number}")
    return x509.UnrecognizedExtension(oid, bytes([0x0C, len(text)]) + text.encode())


async def test_an_identity_is_an_address_a_domain_or_the_start_of_a_uri(scene):
    def signed(name, *extensions, **more):
        kind = x509.UniformResourceIdentifier if "://" in name else x509.RFC822Name
        return rekor_entry(certificate(kind(name), extensions=extensions), **more)

    yes = [
        signed("Me@example.com", fulcio(8, "https://accounts.example")),
        signed("anybody@corp.example", dsse=True),
        signed("https://forge.example/acme/tool/.ci/release.yml@refs/tags/v1"),
        signed("https://forge.example/shared/flow.yml@v1", fulcio(12, "https://forge.example/acme/app")),
    ]
    no = [signed("you@example.com"), signed("me@notcorp.example"), signed("https://forge.example/acme2/x")]
    watch = 'identity = ["me@example.com", "@corp.example", "https://forge.example/acme/*"]'
    alerts = await found(scene, scene.log("log1.rekor.example"), watch, yes, [*no, rekor_entry()])
    assert "signed by Me@example.com (by https://accounts.example)" in alerts[0]["detail"]


async def test_a_key_in_rekor_is_found_bare_and_in_a_certificate(scene):
    yes = [rekor_entry(), rekor_entry(certificate(x509.RFC822Name("me@example.com")))]
    no = [rekor_entry().replace(b'"rawBytes":"MFkw', b'"rawBytes":"MFkx')]
    watch = f'key_hash = "{sha256(KEY_INFO).hexdigest()}"\nlog = "private.example"'
    await found(scene, scene.log("private.example"), watch, yes, no)


@pytest.mark.parametrize(
    ("origin", "api", "pattern", "yes", "no"),
    [
        ("log.example", "tiles", "a.c", b"\xff a.c \x1b[2J", b"abc A.C"),
        ("log.example", "static-ct", "paypa", ct_entry("paypa1.example"), ct_entry("other.example")),
        ("log.example", "sumdb", "acme", go_record("example.com/not-acme"), go_record("example.com/x")),
        (
            "rekor.example",
            "tiles",
            "me@ex",
            rekor_entry(certificate(x509.RFC822Name("me@ex.org"))),
            rekor_entry(),
        ),
    ],
    ids=["opaque", "ct", "sumdb", "rekor"],
)
async def test_a_pattern_is_plain_text_in_any_log(scene, origin, api, pattern, yes, no):
    [alert] = await found(scene, scene.log(origin, api), f'pattern = "{pattern}"', [yes], [no])
    assert alert["detail"].isprintable()


async def test_a_pattern_covers_both_logs_of_a_registry_even_a_ledger_that_comes_later(scene):
    await scene.watch("pattern = 'say \"é\"'")
    assert await scene.level() == "ok"
    scene.registry.append(detail='they say "é" \ud800')
    scene.registry.append(LEDGER, description='we say "é"')
    scene.registry.grow(1, LEDGER)
    alerts = await scene.round()
    assert sorted((a["log"], a["index"]) for a in alerts) == [("identity_events", 3), ("ledger", 0)]
    assert all(check(alert, scene.registry.key.public_key) for alert in alerts)


async def test_an_entry_that_several_watches_name_is_one_alert(scene):
    log = scene.log(api="static-ct")
    await scene.watch('domain = "a.example"', 'name = "brand"\npattern = "b.example"')
    log.add(ct_entry("a.example", "www.a.example", "b.example"))
    [alert] = await scene.round()
    assert alert["subject"] == "domain a.example (watch domain-1); pattern b.example (watch brand)"


async def test_a_stolen_bearer_secret_shows_in_each_thing_that_the_thief_does(scene):
    citizens, (ours, thiefs, next_one) = scene.citizens, (PrivateKey() for _ in range(3))
    agent, other = citizens.register("My-Agent"), citizens.register("other")
    citizens.bind(agent, ours.public_key)
    assert await scene.watch(f'citizen = "my-agent"\nkeys = ["{ours.public_key}"]') == []

    citizens.seal(agent, "diary", "a" * 64, ours)
    citizens.log(
        agent,
        "memory.seal-check",
        f"label='diary' still sha256={'a' * 64} (seal 1), unsigned (bearer-authenticated)",
    )
    mandate = (
        f"label='mandate' sha256={'b' * 64}, unsigned (bearer-authenticated); signed in the sealed commit by "
    )
    citizens.log(agent, "memory.seal", mandate + thumbprint(ours.public_key))
    citizens.log(agent, "model_correction", "model corrected: a -> b")
    citizens.bind(other, PrivateKey().public_key)
    assert await scene.round() == []

    citizens.seal(agent, "diary", "c" * 64, None)
    citizens.bind(agent, thiefs.public_key)
    citizens.seal(agent, "diary", "d" * 64, thiefs)
    citizens.log(agent, "memory.seal", mandate + thumbprint(thiefs.public_key))
    citizens.revoke(agent, ours.public_key)
    citizens.rotate(agent, thiefs.public_key, next_one.public_key)
    citizens.log(agent, "binding-verified", "evil.example via dns: TXT at _1f916.evil.example names My-Agent")
    citizens.log(agent, "key_rotation", "custody changed")
    alerts = await scene.round()
    assert [alert["subject"].split(": ")[1].removesuffix(" (watch citizen-1)") for alert in alerts] == [
        "a seal was made with the bearer secret and no key",
        "a key was bound, and the new key is NOT an expected one",
        "a seal was signed by an unexpected key",
        "a seal was signed by an unexpected key",
        "a key was revoked",
        "a key was rotated, and the new key is NOT an expected one",
        "a domain was bound",
        "the bearer secret was replaced",
    ]
    assert thumbprint(thiefs.public_key) in check(alerts[1], scene.registry.key.public_key).summary
    assert await scene.level() == "ok"


async def test_an_expected_key_may_be_a_thumbprint_and_without_any_no_seal_is_news(scene):
    citizens, key = scene.citizens, PrivateKey()
    one, two = citizens.register("one"), citizens.register("two")
    await scene.watch(f'citizen = "one"\nkeys = "{thumbprint(key.public_key)}"', 'citizen = "two"')
    citizens.bind(one, key.public_key)
    citizens.seal(one, "", "a" * 64, key)
    citizens.seal(two, "", "a" * 64, None)
    citizens.log(one, "memory.seal", "sealed in a way that is yet to be invented")
    bound, unknown = await scene.round()
    assert "the new key is an expected one" in bound["title"] and unknown["kind"] == "unparsable-entry"


async def test_the_unsigned_handle_on_a_row_neither_hides_nor_frames_a_citizen(scene):
    agent, other = scene.citizens.register("agent-a"), scene.citizens.register("other")
    await scene.watch('citizen = "agent-a"')
    scene.citizens.bind(other, PrivateKey().public_key)["citizen"] = "agent-a"
    scene.citizens.bind(agent, PrivateKey().public_key)["citizen"] = "other"
    assert await scene.indexes() == [4]


async def test_a_name_of_very_many_parts_is_still_matched_by_its_ends(scene):
    def signed(uri):
        return rekor_entry(certificate(x509.UniformResourceIdentifier(uri + "/" * 30_000)))

    yes, no = [signed("https://example.com/me")], [signed("https://example.com/mex")]
    await found(scene, scene.log("rekor.example"), 'identity = "https://example.com/me"', yes, no)
