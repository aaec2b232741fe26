"""A watch that could never match is refused when the configuration is read."""

import pytest

from tests.support.entrylogs import EntryLog
from tests.support.outside import shared
from witness.config.load import parse
from witness.core.ed25519 import PrivateKey
from witness.core.errors import Invalid

REGISTRY = f'[[registry]]\norigin = "https://r.example"\nkey = "{PrivateKey().public_key}"\n'
PUSHING = f'[[log]]\nvkey = "{EntryLog("push.example").vkey}"\n'


def log(origin, api):
    return EntryLog(origin, api).toml("https://log.example")


@pytest.mark.parametrize(
    ("logs", "watch", "complaint"),
    [
        (REGISTRY, "", "give exactly one of citizen, domain"),
        (REGISTRY, 'citizen = "me"\npattern = "x"', "give exactly one of"),
        (REGISTRY, 'citizen = "no spaces"', "a handle is"),
        (REGISTRY, 'citizen = "me"\nkeys = ["short"]', "each of keys"),
        (REGISTRY, 'citizen = "me"\nkeys = []', "not empty"),
        (REGISTRY, 'pattern = "x"\nkeys = ["k"]', "keys goes with citizen"),
        (REGISTRY, 'pattern = ""', "every entry"),
        (REGISTRY, "pattern = 7", "text in quotes"),
        (REGISTRY, 'pattern = "x"\nstart = -1', "start must be"),
        (REGISTRY, 'pattern = "x"\nstart = "yesterday"', "start must be"),
        (REGISTRY, 'domain = "https://example.com/"', "a domain is a name"),
        (REGISTRY, 'domain = "bücher.example"', "xn--"),
        (REGISTRY, 'module = "example.com/m@v1.0.0"', "no version"),
        (REGISTRY, 'identity = "^.*@example\\\\.com$"', "an identity is"),
        (REGISTRY, 'identity = "github.com/owner"', "an identity is"),
        (REGISTRY, 'identity = "https://github.com/own*"', "an identity is"),
        (REGISTRY, 'domain = "*example.com"', "a domain is a name"),
        (REGISTRY, 'domain = "192.0.2.1"', "a domain is a name"),
        (REGISTRY, 'key_hash = "abc"', "64 hex digits"),
        (REGISTRY, 'domain = "example.com"', 'needs a [[log]] with api = "static-ct"'),
        (REGISTRY, 'pattern = "x"\nlog = ["r.example", "typo.example"]', "has the origin 'typo.example'"),
        (REGISTRY, 'citizen = "me"\nlog = "ledger"', "'ledger' is not one"),
        ("", 'pattern = "x"', "there is none"),
        (PUSHING, 'pattern = "x"', "has no url"),
        (REGISTRY + PUSHING, 'pattern = "x"\nlog = "push.example"', "has no url"),
        (log("a.example", "tiles"), 'identity = "me@example.com"', "needs a Rekor v2"),
        (log("a.example", "sumdb"), 'domain = "example.com"\nlog = "a.example"', "is not one"),
        (
            log("rekor.example", "rekor-v1") + 'origin = "rekor.example - 1"\n',
            'identity = "me@example.com"\nlog = "rekor*"',
            "Rekor v1",
        ),
        (REGISTRY, 'name = "a"\npattern = "x"\n[[watch]]\nname = "a"\npattern = "y"', "the name a"),
    ],
    ids=lambda value: value[:30] if "[[" not in value[:2] else "",
)
def test_a_watch_that_could_never_match_is_refused(tmp_path, logs, watch, complaint):
    with pytest.raises(Invalid) as refusal:
        parse(f"{logs}[[watch]]\n{watch}", tmp_path)
    assert complaint in str(refusal.value)


def test_a_watch_covers_every_log_whose_entries_have_its_field(tmp_path):
    apis = {"ct1": "static-ct", "ct2": "static-ct", "go": "sumdb", "sigsum": "sigsum", "x.rekor": "tiles"}
    logs = REGISTRY + PUSHING + "".join(log(origin, api) for origin, api in apis.items())

    def covered(watch):
        return [t.log.name or t.log.origin for t in parse(f"{logs}[[watch]]\n{watch}", tmp_path).targets]

    assert covered('domain = "*.example.com"') == ["ct1", "ct2"]
    assert covered('domain = "example.com"\nlog = "*2"') == ["ct2"]
    assert covered(f'key_hash = "{"0" * 64}"') == ["sigsum", "x.rekor"]
    assert covered('citizen = "me"\nlog = "https://r.example"') == ["identity_events"]
    assert covered('pattern = "x"') == ["identity_events", "ledger", *apis]


def test_a_real_ct_key_marks_a_ct_log_without_any_api(tmp_path):
    vkey = next(key for key in shared("data/c2sp/keys.txt").read_text().split() if key.startswith("rome.ct"))
    text = f'[[log]]\nvkey = "{vkey}"\nurl = "https://log.example"\n[[watch]]\ndomain = "example.com"'
    assert [(t.format, t.source.api) for t in parse(text, tmp_path).targets] == [("static-ct", "static-ct")]
