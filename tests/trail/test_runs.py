"""One trail for each run: an owner's key, closing, and a policy's quorum."""

import tomllib

import pytest

from tests.support.command import wait_for, witness
from tests.trail.parties import lines_of, own_policy, put_lines, record_input, record_run, verdict
from witness.trail import Trail, Witness
from witness.trail.event import draft, write_line


def test_one_entry_serves_every_run_and_only_the_one_left_open_goes_silent(witnesses, tmp_path):
    def init(name):
        return witness("trail", "init", tmp_path / name, "--owner", "acme/agents", "--max-silence", "500ms")

    first = init("closed")
    node = witnesses.add(registry=None, more=first.out + "max_trails = 2").start()
    option = "--witness", node.url, node("key", "show", "--json").json["vkeys"][0]
    record_run(closed := Trail(tmp_path / "closed"), 2)
    assert witness("trail", "close", tmp_path / "closed", *option).code == 0
    closed.redact([0])
    assert closed.anchor().size == 4
    assert verdict(tmp_path / "closed", *own_policy(tmp_path / "closed"), "--online") == 0

    second = init("open")
    assert (second.out, "needs nothing more" in second.err) == (first.out, True)
    record_run(left_open := Trail(tmp_path / "open"), 1)
    assert left_open.anchor(Witness(*option[1:])).cosigned
    (incident,) = wait_for(lambda: node.get("/v1/status")["incidents"], "log-silent")
    assert incident["kind"] == "log-silent" and left_open.vkey.split("+")[0] in incident.values()
    assert sorted(node.sizes().values()) == [1, 4]

    init("third")
    refused = witness("trail", "anchor", tmp_path / "third", *option)
    assert (refused.code, "quota of 2 trails" in refused.out) == (3, True)


def test_owners_have_keys_of_their_own_and_name_their_trails(tmp_path):
    one, other = (witness("trail", "init", tmp_path / name, "--owner", name) for name in "ab")
    keys = [tomllib.loads(made.out)["trail_owner"][0]["vkey"].split("+", 2) for made in (one, other)]
    assert (keys[0][0], keys[0][2] != keys[1][2]) == ("a", True)
    assert witness("trail", "init", tmp_path / "c", "--owner", "a", "--origin", "a/1").code == 2


def test_a_closed_trail_takes_nothing_but_redactions(anchored, path):
    assert anchored.close(reason="done").size == 11
    assert "closed   by event 10" in witness("trail", "verify", path).out
    assert anchored.redact(range(11)) == 10
    refused = record_input(path, [{"kind": "input", "actor": "late"}])
    assert (refused.code, "closed by event 10" in refused.err) == (2, True)
    assert (anchored.close().size, anchored.verify().closed_by) == (12, 10)


def test_a_close_that_no_witness_heard_is_finished_by_another(anchored, path, notary):
    notary.answer_with(500)
    assert witness("trail", "close", path).code == 3
    notary.instead = None
    assert witness("trail", "close", path, "--json").json["size"] == 11
    assert verdict(path, *own_policy(path), "--online") == 0


def test_a_trail_without_a_witness_is_not_closed(trail, path):
    assert (witness("trail", "close", path).code, len(lines_of(path))) == (2, 10)


def test_an_event_after_the_close_is_a_fault(anchored, path):
    anchored.close()
    *_, last = anchored.events()
    line, _ = write_line(draft("input", "late", (), {}), 11, last.time, last.hash.hex())
    put_lines(path, [*lines_of(path), line])
    assert verdict(path) == (1, 11, "after-close")


@pytest.mark.parametrize(("quorum", "codes"), [("1", [0, 0, 0]), ("2", [4, 0, 0]), ("all", [4, 4, 0])])
def test_a_policys_quorum_counts_witnesses_and_not_keys(trail, path, cosigning, quorum, codes):
    one, again, two, three = map(cosigning, ("one.test", "one.test", "two.test", "three.test"))
    for party in (two, three):
        party.answer_with(500)
    trail.anchor(*(party.witness for party in (one, again, two, three)))
    (policy := path.with_name("policy")).write_text(witness("trail", "policy", path, "--quorum", quorum).out)
    found = [verdict(path, "--policy", policy)]
    for party in (two, three):
        party.instead = None
        trail.anchor()
        found.append(verdict(path, "--policy", policy))
    assert found == codes


@pytest.mark.parametrize("quorum", ["0", "2", "most"])
def test_a_quorum_that_cannot_be_met_is_refused(trail, path, cosigning, quorum):
    trail.anchor(cosigning().witness, cosigning().witness)
    result = witness("trail", "policy", path, "--quorum", quorum)
    assert (result.code, result.out) == (2, "")


def test_an_owners_key_is_refused_as_a_mistake_and_another_key_is_a_fault(path, tmp_path):
    made = witness("trail", "init", path, "--owner", "acme")
    record_run(Trail(path), 1)
    (shown := tmp_path / "shown.json").write_text(witness("trail", "disclose", path, 0).out)
    owner = tomllib.loads(made.out)["trail_owner"][0]["vkey"]
    other = Trail.create(tmp_path / "other", origin="acme").vkey
    for command in (("verify", path), ("check", shown)):
        refused = witness("trail", *command, "--key", owner)
        assert (refused.code, "an owner's key" in refused.err) == (2, True)
        assert witness("trail", *command, "--key", other).code == 1
    assert f"{Trail(path).vkey} (from the folder)" in witness("trail", "verify", path, "--key", other).out
