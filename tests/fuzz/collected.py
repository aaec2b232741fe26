"""Targets for the collector's file, in a verifier and in the next collector, and for the policy file."""

from tests.fuzz import resign
from tests.fuzz.files import _shown, _verified
from tests.fuzz.mutate import dump, parsed
from tests.fuzz.scene import AGENT, BOB, CONSISTENCY, REGISTRY_KEY, SCENE, day_file, evidence
from tests.fuzz.table import saved, target
from tests.sim.world import SimNetwork
from witness.collect import Collector, Registry, read_terms
from witness.core.errors import Invalid, LocalError
from witness.core.jsontext import dumps
from witness.f916.heads import head_row
from witness.verify.collected import file_text
from witness.verify.policy import read_policy
from witness.verify.report import Verdict
from witness.verify.run import Files, verify
from witness.verify.trust import Trust

_KEY, _ORIGIN = str(REGISTRY_KEY.public_key), SCENE.registry.origin


def _file(*more):
    lines = [
        {"collected": "line", "key": str(BOB.public_key), "feed": 1, "line": parsed(line)}
        for line in day_file().splitlines()
    ]
    records = [*lines, {"collected": "proof", "consistency": CONSISTENCY}, *more]
    return file_text({"registry": _ORIGIN, "heads": [head_row(SCENE.new)], "lead": None}, records)


@target(lambda: [_file()], refusals=(), resign=resign.by_everybody, runs=40)
def collected_file(data, folder, honest=True):
    """Nothing in it can stand in for a witness that has not signed."""
    trust = Trust(REGISTRY_KEY.public_key, frozenset([BOB.public_key, AGENT.public_key]))
    assert _shown(verify(Files(witnesses=[saved(folder, "file", data)]), trust)) is not Verdict.WITNESSED
    return _verified(folder, honest, consistencies=dump(CONSISTENCY), witnesses=data)


def _earlier_files():
    return [_file(), _file({"collected": "evidence", "evidence": evidence()[0]})]


@target(_earlier_files, refusals=(LocalError,), resign=resign.by_everybody, runs=25)
async def collected_recall(data, folder, honest=True):
    """A collector that has lost its state takes over from its last file."""
    feed = saved(folder, "bob.jsonl", day_file())
    terms = Registry(
        registry=_ORIGIN, registry_key=_KEY, witnesses=[feed], witness_keys=[str(BOB.public_key)]
    )
    http, out = SimNetwork({_ORIGIN: SCENE.registry.handle}), saved(folder, "quorum.jsonl", data)
    async with Collector(terms, out, http=http, clock=SCENE.registry.clock) as collector:
        status = await collector.once()
    assert not (honest and status.evidence and b"evidence" not in data)
    return dumps(status.json())


def _policies():
    registry = f'[registry]\nurl = "{_ORIGIN}"\norigin = "{_ORIGIN}"\nkey = "{_KEY}"\n'
    bob = f'[[witness]]\nname = "bob"\nkey = "{BOB.public_key}"\nsource = ["https://bob.example", "days"]\n'
    ada = f'[[witness]]\nname = "ada"\nkey = ["{AGENT.public_key}"]\nsource = "~/ada.jsonl"\n'
    seal = (
        f'[seal]\nhandle = "ada"\nagent_keys = ["{AGENT.public_key}"]\ndomain = "ada.example"\n'
        'max_age = "1h"\nread_log = "key"\nallow_unsigned = false\nstate_dir = "state"\n'
    )
    return [f"quorum = 1\n{registry}{bob}{ada}", registry + bob + seal]


@target(_policies, refusals=(Invalid, LocalError))
def policy_file(data, folder):
    """It is only read: nothing that it names is opened or asked."""
    policy = read_policy(path := saved(folder, "policy.toml", data))
    keys = [str(key) for each in policy.witnesses for key in each.keys]
    assert len({policy.terms["registry_key"], *keys}) == len(keys) + 1
    assert all(each.name.isprintable() for each in policy.witnesses)
    assert 0 < policy.terms.get("quorum", 1) <= max(1, len(policy.witnesses))
    return read_terms(path)
