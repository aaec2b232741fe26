"""A witness on PostgreSQL whose database is lost, restored, failed over or moved, and is then shown a fork."""

import json
import os
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager

import pytest

from tests.sim.tlog import SimLog
from tests.support.command import wait_for
from tests.support.dayfiles import checked_chain
from tests.support.mishaps import NO_MIRROR, once
from tests.support.postgres import Postgres
from witness.sim.registry import EVENTS
from witness.system.http import Response

FORK = "fork"


class Site:
    """A registry that forks after size 3, a C2SP log that forks after size 2, and an operator's webhook."""

    def __init__(self, witnesses):
        self.witnesses, self.registry = witnesses, witnesses.registry
        self.registry.grow(3)
        self.registry.fork(FORK)
        for _ in range(3):
            self.registry.grow(2, branch=FORK)
        self.log = SimLog()
        self.log.grow(8)
        self.log.fork(FORK, at=2)
        self.log.grow(6, FORK)
        self.alerts = []
        self.webhook = witnesses.serve(self._alert)

    async def _alert(self, request):
        self.alerts.append(json.loads(request.body))
        return Response(204)

    def node(self, url=None, name="alice", *, joins=None):
        made = self.witnesses.add(
            name,
            node='cosign = ["ed25519"]\n' + (f'store = "{url}"' if url else ""),
            registry="mirror = false",
            more=f'[[log]]\nvkey = "{self.log.vkey}"\n[[alert]]\nwebhook = "{self.webhook}"',
            init=not joins,
        )
        if joins:
            shutil.copytree(joins.state, made.state)
        return made

    def push(self, node, old, size, branch="main"):
        return node.post("/add-checkpoint", bytes(self.log.request(old, size, branch)))

    def cosign_and_die(self, node, old, size):
        assert self.push(node.start(), old, size).status == 200
        node.kill()

    def paged(self):
        return any(alert["kind"] == "signing-stopped" for alert in self.alerts)

    def assert_signs_no_fork(self, node):
        """Of the registry's size 5."""
        self.registry.show(FORK)
        assert node("once").code == 1
        assert max(signed(node)) == 5


@pytest.fixture
def site(witnesses):
    return Site(witnesses)


def signed(node):
    lines = node.lines()
    return [
        line["tree_size"] for line in lines if line["status"] == "countersigned" and line["log"] == EVENTS
    ]


def fence(node):
    return node("status", "--json").json["signing"]["fence"]


def sign_more(site, node):
    site.registry.grow(2)
    result = node("once")
    assert result.code == 0, result


def back_up(node):
    """Gives a function that puts the copy in the folder's place."""
    copy = shutil.copytree(node.folder, node.folder.with_name("backup"))

    def restore():
        shutil.rmtree(node.folder)
        shutil.copytree(copy, node.folder)

    return restore


def adopt(node, *arguments):
    result = node("store", "adopt", "--json", *arguments)
    assert result.code == 0, result.err
    return result.json["adopted"]


@pytest.mark.parametrize("mishap", ["lost", "restored"])
def test_beside_one_nodes_intact_files_the_database_is_rebuilt_with_no_command(site, postgres, mishap):
    alice = site.node(url := postgres.empty())
    assert alice("once").code == 0
    restore = postgres.dump(url)
    sign_more(site, alice)
    postgres.lose(url) if mishap == "lost" else restore()

    sign_more(site, alice)

    assert (signed(alice), fence(alice), site.alerts) == ([3, 5, 7], "open", [])
    assert checked_chain(alice.day_files)[-1]["consistency"] == "verified from 5"
    site.registry.show(FORK)
    assert (alice("once").code, signed(alice)) == (1, [3, 5, 7])


def two_nodes(site, url):
    """Both have run since the second joined. Only the files of the second hold size 5."""
    first = site.node(url, "first")
    second = site.node(url, "second", joins=first)
    assert second("once").code == first("once").code == 0
    sign_more(site, second)
    assert (signed(first), signed(second)) == ([3], [3, 5])
    return first, second


@pytest.mark.parametrize("order", [1, -1], ids=["the older files first", "the newer files first"])
def test_with_two_nodes_a_lost_database_stops_both_until_it_is_adopted(site, postgres, order):
    nodes = two_nodes(site, url := postgres.empty())[::order]
    postgres.lose(url)

    for node in nodes:
        assert node("once").code != 0
        assert fence(node) == "stopped"
    assert site.paged()
    assert adopt(nodes[0])

    for node in nodes:
        assert node("once").code == 0
    for node in nodes:
        site.assert_signs_no_fork(node)
    assert checked_chain(nodes[0].day_files)[:2] == checked_chain(nodes[1].day_files)[:2]


def test_an_adoption_goes_on_from_the_other_nodes_files(site, postgres):
    first, second = two_nodes(site, url := postgres.empty())
    postgres.lose(url)
    site.registry.show(FORK)
    assert first("once").code != 0
    assert (fence(first), signed(first)) == ("stopped", [3])

    assert adopt(first, "--from", second.public)

    site.assert_signs_no_fork(first)


def test_a_node_that_has_been_down_for_hours_does_not_take_its_journal_for_complete(site, postgres):
    first = site.node(url := postgres.empty(), "first")
    assert first("once").code == 0
    second = site.node(url, "second", joins=first)
    site.registry.grow(2)
    second("once")
    postgres.lose(url)
    site.registry.show(FORK)
    os.utime(first.public / ".marker", (then := time.time() - 3 * 3600, then))

    first("once")

    assert (fence(first), signed(first), max(signed(second))) == ("stopped", [3], 5)


def test_nodes_that_join_a_stopped_store_know_that_they_share_it(site, postgres):
    first = site.node(url := postgres.empty(), "first")
    first("once")
    second = site.node(url, "second", joins=first)
    postgres.dump(url)()
    second("once")
    assert adopt(second, "--from", first.public)
    for node in (second, first):
        assert (node("once").code, fence(node)) == (0, "open")
    postgres.lose(url)
    second("once")
    assert fence(second) == "stopped"


@pytest.mark.parametrize("restored", [False, True])
def test_a_restarted_server_is_believed_only_beside_the_very_journal(site, tmp_path, restored):
    with Postgres() as own:
        alice = site.node(own.empty())
        alice("once")
        own.crash()
        restore = back_up(alice)
        subprocess.run(["cp", "-a", "data", "night"], cwd=own.folder, check=True)
        own.start()
        sign_more(site, alice)
        own.crash()
        if restored:
            subprocess.run("rm -r data && mv night data", shell=True, cwd=own.folder, check=True)
            restore()
        own.start()
        site.registry.show(FORK)
        alice("once")
        assert (fence(alice), signed(alice)) == (("stopped", [3]) if restored else ("open", [3, 5]))


def test_the_file_from_before_a_move_is_a_copy_once_it_is_put_back(site, postgres):
    alice = site.node()
    alice("once")
    subprocess.run(["cp", "-a", alice.folder, old := alice.folder.with_name("old")], check=True)
    assert alice("store", "migrate", "--to", postgres.empty()).code == 0
    subprocess.run(["cp", "-a", f"{old}/.", alice.folder], check=True)
    shutil.rmtree(alice.public / ".marker")  # as the moved witness's next batch leaves it
    alice("once")
    assert fence(alice) == "stopped"


def test_a_restored_dump_beside_a_restored_folder_stops_until_it_is_adopted(site, postgres):
    alice = site.node(url := postgres.empty())
    assert alice("once").code == 0
    restores = postgres.dump(url), back_up(alice)
    sign_more(site, alice)
    published = shutil.copytree(alice.public, alice.folder.with_name("published"))
    for restore in restores:
        restore()

    site.registry.show(FORK)
    assert alice("once").code != 0
    assert (fence(alice), signed(alice), site.paged()) == ("stopped", [3], True)

    assert adopt(alice, "--from", published)
    site.assert_signs_no_fork(alice)


@pytest.mark.parametrize("mishap", ["lost", "restored"])
def test_a_push_cosigned_just_before_the_database_went_is_not_forked(site, postgres, mishap):
    alice = site.node(url := postgres.empty()).start()
    assert site.push(alice, 0, 2).status == 200
    restore = postgres.dump(url)
    assert site.push(alice, 2, 4).status == 200
    alice.kill()
    postgres.lose(url) if mishap == "lost" else restore()

    alice.start()

    for old in (0, 2):
        answer = site.push(alice, old, 6, FORK)
        assert (answer.status, answer.body) == (409, b"4\n")
    assert site.push(alice, 4, 5).status == 200


@pytest.mark.parametrize("mishap", ["lost", "restored"])
def test_a_push_is_not_forked_by_a_daemon_whose_database_goes_under_it(site, postgres, mishap):
    alice = site.node(url := postgres.empty()).start()
    assert site.push(alice, 0, 2).status == 200
    restore = postgres.dump(url)
    assert site.push(alice, 2, 4).status == 200
    wait_for(lambda: succeeds(restore if mishap == "restored" else lambda: postgres.lose(url)))

    assert {site.push(alice, old, 6, FORK).status for old in (0, 2)} <= {409, 503}
    if mishap == "restored":  # a stop that has paged outlasts the process
        wait_for(site.paged, "the page")
    alice.kill()
    if mishap == "restored":
        assert fence(alice) == "stopped" and adopt(alice)
    alice.start()
    for old in (2, 6):
        assert site.push(alice, old, 6, FORK).status == 409


def succeeds(step):
    """Dropping tables can deadlock with a node that is at work on them."""
    try:
        step()
    except Exception as error:
        if "deadlock" not in str(error):
            raise
        return False
    return True


def test_a_push_cosigned_just_before_everything_was_restored_is_not_forked(site, postgres):
    alice = site.node(url := postgres.empty())
    site.cosign_and_die(alice, 0, 2)
    restores = postgres.dump(url), back_up(alice)
    site.cosign_and_die(alice, 2, 4)
    published = shutil.copytree(alice.public, alice.folder.with_name("published"))
    for restore in restores:
        restore()

    run_stopped(alice)
    assert site.push(alice, 2, 6, FORK).status == 503
    alice.kill()

    assert adopt(alice, "--from", published)
    assert site.push(alice.start(), 2, 6, FORK).status == 409


def test_a_push_that_only_the_other_node_cosigned_is_not_forked(site, postgres):
    first, second = two_nodes(site, url := postgres.empty())
    site.cosign_and_die(second, 0, 4)
    postgres.lose(url)

    run_stopped(first)
    assert site.push(first, 0, 6, FORK).status == 503
    first.kill()

    assert adopt(first, "--from", second.public)
    answer = site.push(first.start(), 0, 6, FORK)
    assert (answer.status, answer.body) == (409, b"4\n")


def run_stopped(node):
    def answers():
        try:
            return node.get("/v1/status")
        except OSError:
            return None

    node.start(wait=False)
    assert wait_for(answers, "the daemon to listen")["signing"]["fence"] == "stopped"


@pytest.fixture(scope="module")
def primary():
    with Postgres() as server:
        yield server


@contextmanager
def replicated(site, primary, *, synchronous):
    """A daemon that uses whichever server takes writes, and has cosigned size 2."""
    url = primary.empty()
    with primary.standby(synchronous=synchronous) as standby:
        both = url.replace(f":{primary.port}/", f":{primary.port},127.0.0.1:{standby.port}/")
        alice = site.node(f"{both}&target_session_attrs=read-write").start()
        try:
            assert site.push(alice, 0, 2).status == 200
            wait_for(lambda: signed(alice) == [3])
            yield alice, standby
        finally:
            alice.kill()
            primary.crash()
            primary.start()


def test_a_failover_to_a_synchronous_standby_needs_no_command(site, primary):
    with replicated(site, primary, synchronous=True) as (alice, standby):
        assert site.push(alice, 2, 4).status == 200
        primary.crash()
        standby.promote()

        wait_for(lambda: site.push(alice, 2, 6, FORK).status == 409, "the daemon to find the standby")
        assert site.push(alice, 4, 5).status == 200
        site.registry.grow(2)
        wait_for(lambda: signed(alice) == [3, 5])
        assert (fence(alice), site.paged()) == ("open", False)


def test_a_failover_to_an_asynchronous_standby_stops_a_running_daemon_and_pages(site, primary):
    with replicated(site, primary, synchronous=False) as (alice, standby):
        alice.process.send_signal(signal.SIGSTOP)  # so that the standby has all that the daemon has seen
        standby.catch_up(primary)
        primary.crash()
        standby.promote()
        site.registry.grow(2)
        alice.process.send_signal(signal.SIGCONT)

        wait_for(site.paged, "the page", seconds=30)
        assert site.push(alice, 2, 4).status == 503
        assert (alice.get("/v1/status")["signing"]["fence"], signed(alice)) == ("stopped", [3])

        assert adopt(alice)
        assert site.push(alice, 4, 5).status == 200
        wait_for(lambda: signed(alice) == [3, 5])


def test_a_failover_to_a_standby_that_is_behind_stops_a_running_daemon_and_pages(site, primary):
    with replicated(site, primary, synchronous=False) as (alice, standby):
        standby.catch_up(primary)
        standby.promote()
        assert site.push(alice, 2, 4).status == 200
        primary.crash()

        assert site.push(alice, 2, 6, FORK).status == 503
        wait_for(site.paged, "the page", seconds=20)
        assert site.push(alice, 2, 6, FORK).status in (409, 503)


def test_after_a_failover_to_a_standby_that_is_behind_a_restart_goes_on_from_the_files(site, primary):
    with replicated(site, primary, synchronous=False) as (alice, standby):
        standby.catch_up(primary)
        standby.promote()
        assert site.push(alice, 2, 4).status == 200
        alice.kill()
        primary.crash()

        answer = site.push(alice.start(), 2, 6, FORK)
        assert (answer.status, answer.body) == (409, b"4\n")


def move(node, url):
    node.config.write_text(node.config.read_text().replace("[node]\n", f'[node]\nstore = "{url}"\n'))
    result = node("store", "migrate")
    assert result.code == 0, result.err


def test_the_very_store_moves_with_no_adoption_and_is_still_one_nodes(site, postgres):
    alice = site.node()
    assert alice("once").code == 0
    move(alice, url := postgres.empty())

    sign_more(site, alice)
    assert (signed(alice), fence(alice), adopt(alice)) == ([3, 5], "open", False)

    postgres.lose(url)
    site.assert_signs_no_fork(alice)
    assert (fence(alice), site.paged()) == ("open", False)


@pytest.mark.parametrize("started", [False, True], ids=["at once", "after a round"])
def test_a_copied_folder_stays_stopped_when_its_store_moves(site, postgres, started):
    alice = site.node()
    assert alice("once").code == 0
    restore = back_up(alice)
    sign_more(site, alice)
    restore()
    if started:
        assert alice("once").code != 0

    move(alice, postgres.empty())

    assert alice("once").code != 0
    assert (fence(alice), signed(alice), site.paged()) == ("stopped", [3], True)
    assert adopt(alice)
    assert (alice("once").code, signed(alice)) == (0, [3, 5])


def test_leaving_a_database_takes_the_operators_word(site, postgres):
    alice = site.node(url := postgres.empty())
    assert alice("once").code == 0
    alice.config.write_text(alice.config.read_text().replace(url, postgres.empty()))
    assert "Drop that database" in alice("once", "--json").json["signing"]["why"]
    assert adopt(alice)
    sign_more(site, alice)
    assert (signed(alice), fence(alice)) == ([3, 5], "open")


def test_one_node_outlives_one_lost_database_after_another(site, postgres):
    alice = site.node(url := postgres.empty())
    for _ in range(3):
        assert (alice("once").code, alice("once").code, fence(alice)) == (0, 0, "open")
        postgres.lose(url)


def test_a_lone_node_stays_lone_when_its_first_command_after_a_loss_writes_no_day_file(witnesses, postgres):
    url = postgres.empty()
    node = witnesses.add(node=f'store = "{url}"', registry=NO_MIRROR)
    witnesses.registry.grow(3)
    node("once")
    postgres.lose(url)
    node("store", "adopt", "--dry-run")
    assert once(node)[0] == "open"
    postgres.lose(url)
    assert once(node)[0] == "open"


def test_a_running_node_whose_journal_is_ahead_stops_a_witness_that_another_node_adopted(site, postgres):
    first = site.node(url := postgres.empty(), "first")
    first("once")
    second = site.node(url, "second", joins=first).start()
    assert site.push(second, 0, 2).status == 200
    first("once")
    restore = postgres.dump(url)
    assert site.push(second, 2, 4).status == 200
    second.process.send_signal(signal.SIGSTOP)  # or it would tell the database before the adoption
    try:
        restore()
        assert "Could not ask the other nodes" in first("store", "adopt").out
    finally:
        second.process.send_signal(signal.SIGCONT)
    wait_for(lambda: "signed something elsewhere" in (first("status", "--json").json["signing"]["why"] or ""))
