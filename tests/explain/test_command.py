"""`witness incidents explain`, the daemon and the page, with real processes and sockets."""

import pytest

from tests.ops.support import static
from tests.support.command import wait_for
from tests.support.witnesses import http

HOSTILE = "<script>alert(1)</script>\x1b[2J\ud800"


def fork(registry):
    """Gives a function that makes the registry show the other branch."""
    registry.grow(2)
    registry.fork("other")
    registry.append(citizen_id=7, citizen="ada", kind="key.revoke", detail=HOSTILE, created_at=1)
    registry.stamp()
    registry.grow(1, branch="other")
    return lambda: registry.show("other")


@pytest.fixture
def forked(witnesses):
    alice, switch = witnesses.add(), fork(witnesses.registry)
    alice("once")
    switch()
    [incident] = alice("once", "--json").json["incidents"]
    return alice, incident["id"]


def test_it_shows_the_entries_as_text_and_says_what_is_proved_and_what_to_do(forked):
    alice, id = forked
    result = alice("incidents", "explain", id)
    assert (result.code, "\x1b" in result.out) == (0, False)
    for words in (
        "part at leaf 2",
        "dropped  2     ada (citizen 7)",
        "Proved:",
        "Not proved:",
        "has left our branch",
    ):
        assert words in result.out
    assert alice("incidents", "explain", id, "--json").json["common"] == 2
    assert "dropped 1 entry of ada" in alice("incidents", "show", id).out
    page = (alice.public / "index.html").read_text()
    assert ("dropped 1 entry of ada" in page, "&lt;script&gt;" in page, "<script>" in page) == (
        True,
        True,
        False,
    )


def test_it_exits_3_while_the_log_does_not_decide_it(witnesses, forked):
    alice, id = forked
    witnesses.registry.routes.clear()
    result = alice("incidents", "explain", id)
    assert (result.code, "no newest head" in result.out, "part at leaf 2" in result.out) == (3, True, True)


def test_offline_needs_no_key_and_asks_nobody_even_after_the_resolution(witnesses, forked):
    alice, id = forked
    assert alice("incidents", "resolve", id, "--note", "withdrawn").code == 0
    witnesses.registry.calls.clear()
    [key] = [path for path in alice.state.iterdir() if "key" in path.name and path.is_file()]
    key.unlink()
    result = alice("incidents", "explain", id, "--offline", "--json")
    assert (result.code, witnesses.registry.calls) == (0, [])
    assert result.json["changes"][0]["before"]["row"]["detail"] == HOSTILE


def test_only_a_fork_has_branches(witnesses):
    alice = witnesses.add()
    witnesses.registry.routes.clear()
    [incident] = alice("once", "--json").json["incidents"]
    for id, words in ((incident["id"], "only a proved fork"), ("nothing", "there is no incident")):
        result = alice("incidents", "explain", id)
        assert (result.code, words in result.err) == (2, True)


def test_the_daemon_explains_a_fork_by_itself_and_the_command_works_beside_it(witnesses):
    switch, alice = fork(witnesses.registry), witnesses.add().start()
    wait_for(lambda: [log for log in alice.get("/v1/status")["logs"] if log["mirror"]["size"] == 3])
    switch()

    def explained():
        return [i for i in alice.get("/v1/status")["incidents"] if (i["explanation"] or {}).get("complete")]

    [incident] = wait_for(explained)
    wait_for(lambda: b"What is different" in http(alice.url).body)
    assert alice("incidents", "explain", incident["id"], "--json").json["now"]["extends_our_head"] is False


def test_no_entry_is_listed_while_it_is_not_known_where_the_branches_part(witnesses):
    registry, bob = witnesses.registry, witnesses.add("bob")
    registry.append(citizen_id=7, citizen="ada", kind="memory.seal", detail="long before", created_at=1)
    registry.grow(5)
    fork(registry)
    registry.grow(1), registry.grow(1, branch="other")
    registry.show("other", "bob")
    bob("once")
    files = witnesses.serve(static(bob.day_files))
    alice = witnesses.add()
    alice("once")
    alice.configure(f'[[feed]]\nurl = "{files}/latest.jsonl"')
    [incident] = alice("once", "--json").json["incidents"]
    found = alice("incidents", "explain", incident["id"], "--json").json
    assert found["common"] is None and "long before" in found["branches"][0]["entries"][0]["text"]
    said = alice("incidents", "explain", incident["id"]).out
    for text in (said, (alice.public / "index.html").read_text()):
        assert "Where the branches part is not known: it can be any leaf from 0 to 9." in text
        assert "No entry is listed" in text and "long before" not in text
    assert "--url" in said
    assert "keeps our branch: its newest head is our last head (size 10," in said
