"""Hosts with one key, a backup, a git remote and a peer: every step that can come next, and what must hold.

Left out: halts and questions, which only sign less; time, gap notes and damage; changes of key or
configuration; PostgreSQL; other publishers; a remote that is rewound; files that change under a running node.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from tests.exhaustive.histories import are_one_history, proof_in
from tests.exhaustive.host import Host, Node
from tests.exhaustive.records import NO_FILES, Files, Line
from witness.signer.fence import Setup, Stopped
from witness.store.lines import HELD


@dataclass(frozen=True)
class Bounds:
    mishaps: int  # crashes, losses, restores and copies, in all
    heads: tuple[str, ...] = ("a", "aa", "abb")
    polls: bool = True
    pushes: bool = False
    git: bool = False
    peer: bool = False
    backup: bool = False
    upkeep: bool = False  # the job that notes in the store how far the journal is
    twin: bool = False
    adoptions: int = 1


class World(NamedTuple):
    hosts: tuple[Host | None, ...]
    backup: Host | None = None
    remote: Files = NO_FILES
    peer: Line | None = None
    released: frozenset[str] = frozenset()
    written: frozenset[str] = frozenset()  # has been in a journal, and is not released yet
    mishaps: int = 0
    adoptions: int = 0
    pushed: bool = False  # a pushed head has been cosigned
    rash: bool = False  # an adoption missed something released, or left a twin
    may_stop: bool = False  # there has been more than a crash, or the loss of one record at rest
    broken: str = ""


FORK = "two histories are released"
ONE_PLACE = "a head is released from one place"
NEEDLESS_STOP = "a node stops with no cause"
DEAF = "a node goes on after hearing of a line that it did not sign"


class Model:
    def __init__(self, bounds):
        self.bounds = bounds
        self.setup = Setup(
            signs=True, cosigns=bounds.pushes, git=bounds.git, commands=False, publish_first=False
        )
        # Many worlds share a host, and equal hosts compare fastest as one object.
        self._one = cache(lambda host: host)
        self._run, self._choices, self._harms = cache(self._run), cache(self._choices), cache(self._harms)
        self._is_stopped, self._shown = cache(self._is_stopped), cache(self._shown)

    def first(self):
        """As `witness init` leaves it, and started."""
        host = Host()
        for step in ((Node.start, "0"), (Node.adopt, None, None), (Node.write_files,), (Node.start, "")):
            host, _ = self._run(host, *step)
        return World((host, None) if self.bounds.twin else (host,))

    def steps(self, world):
        """Each as (the host, what it did, the world after it)."""
        for index, host in enumerate(world.hosts):
            if host:
                for moves in (self._work, self._outside, self._mishaps):
                    for name, after, rest in moves(world, index, host):
                        yield index, name, self._judged(rest, index, after)

    def _run(self, host, step, *arguments):
        """The host after the step, and as a crash part way would leave it."""
        node = Node(host, self.setup)
        during = dict.fromkeys([_down(node.host) for _ in step(node, *arguments)])
        ends = (_down(host), _down(node.host))
        return self._one(node.host), [self._one(each) for each in during if each not in ends]

    def _step(self, world, name, host, *step):
        after, during = self._run(host, *step)
        yield name, after, world
        for number, crashed in enumerate(during if world.mishaps < self.bounds.mishaps else (), 1):
            yield f"{name}, crashing after write {number}", crashed, world._replace(mishaps=world.mishaps + 1)

    def _choices(self, host):
        """The steps of a running host that involve nobody else, and change something."""
        last, attempt, steps = host.store.last, host.process.attempt, [("write files", Node.write_files)]
        steps += [("upkeep", Node.upkeep)] * self.bounds.upkeep
        for head in self.bounds.heads:
            smaller, larger = sorted((last.head if last else "", head), key=len)
            for proof in (proof_in(larger, len(smaller)), None):
                steps += [(f"poll {head}", Node.offer, head, proof, False)] * self.bounds.polls
                steps += [(f"push {head}", Node.offer, head, proof, True)] * self.bounds.pushes
        match attempt and attempt.next:
            case "note pending":
                steps.append(("note pending", Node.note_pending))
            case "propose" | "gather":
                steps.append((attempt.next, Node.propose))
            case "send":
                steps.append(("send, refused", Node.end_send, False))
            case "note published":
                steps.append(("note published", Node.note_published))
        outcomes = {self._run(host, *step[1:])[0]: step for step in steps}
        return [step for after, step in outcomes.items() if after != host]

    def _work(self, world, index, host):
        if not host.process:
            yield from self._step(world, "start", host, Node.start, f"{index}{world.mishaps}")
            return
        for name, *step in self._choices(host):
            signs = name.startswith("push") and not self._is_stopped(host)
            yield from self._step(world._replace(pushed=True) if signs else world, name, host, *step)

    def _outside(self, world, index, host):
        if self.bounds.backup and not world.backup and world.mishaps < self.bounds.mishaps:
            yield "back up", host, world._replace(backup=Host(host.store, host.public))
        if self.bounds.twin and all(world.hosts):
            yield "be scrapped", None, world
        if not host.process:
            return
        if self.bounds.git:
            yield from self._git(world, host)
        if self.bounds.peer:
            yield from self._gossip(world, host)
        if self._is_stopped(host) and world.adoptions < self.bounds.adoptions:
            yield from self._adoptions(world, host)

    def _git(self, world, host):
        attempt, store = host.process.attempt, host.store
        if not attempt:
            waiting = store.holds_back or store.custody.pending or not store.custody.is_original
            if not self._is_stopped(host) and (waiting or host.public != world.remote):
                yield from self._step(world, "fetch", host, Node.fetch, world.remote)
        elif attempt.next == "send" and attempt.fetched in (world.remote, attempt.edition):
            landed = world._replace(remote=attempt.edition) if attempt.fetched == world.remote else world
            yield from self._step(landed, "send, landed", host, Node.end_send, True)
            yield from self._step(landed, "send, landed unacknowledged", host, Node.end_send, False)

    def _gossip(self, world, host):
        lines, known = host.store.lines_up_to(host.process.released), world.peer
        if lines and (not known or known.seq < lines[-1].seq):
            yield "tell the peer", host, world._replace(peer=lines[-1])
        if known:
            store = host.store
            is_news = known.seq > (store.chain.seq if store.chain else 0) and known not in store.held
            if is_news and not self._is_stopped(self._run(host, Node.hear, known)[0]):
                world = world._replace(broken=DEAF if store.custody.is_original else "")
            yield from self._step(world, "hear from the peer", host, Node.hear, known)

    def _adoptions(self, world, host):
        for remote in dict.fromkeys([None, world.remote if self.bounds.git else None]):
            for line in dict.fromkeys([None, world.peer]):
                asked = host.store.heads_up_to(HELD - 1) | host.public.heads
                asked |= (remote.heads if remote else set()) | ({line.state.head} if line else set())
                covered = all(_covers(asked, head) for head in world.released)
                rash = world.rash or not covered or sum(map(bool, world.hosts)) > 1
                name = "adopt" + ", asking the remote" * bool(remote) + ", asking the peer" * bool(line)
                after = world._replace(rash=rash, adoptions=world.adoptions + 1)
                yield from self._step(after, name, host, Node.adopt, remote, line)

    def _mishaps(self, world, index, host):
        if world.mishaps == self.bounds.mishaps:
            return
        world = world._replace(mishaps=world.mishaps + 1)
        harmed, clone = world._replace(may_stop=True), Host(public=world.remote) if self.bounds.git else None
        for name, after, is_ordinary in self._harms(host, world.backup):
            yield name, after, world if is_ordinary else harmed
        if clone:
            yield "become a fresh clone", clone, harmed
        if None in world.hosts:
            copy = Host(host.store, host.public)
            for name, twin in (("copy", copy), ("restore", world.backup), ("clone", clone)):
                if twin:
                    hosts = tuple(each or twin for each in world.hosts)
                    yield f"{name} to a twin", host, harmed._replace(hosts=hosts)

    def _harms(self, host, backup):
        """Each with whether the node must go on from it with no command."""
        down, at_rest = _down(host), _is_at_rest(host)
        harms = [
            ("crash", down, True),
            ("lose the store", replace(down, store=None, store_marker=None), at_rest),
            ("lose public_dir", replace(down, public=NO_FILES, journal_marker=None), at_rest),
        ]
        if backup:
            store, public = replace(down, store=backup.store), replace(down, public=backup.public)
            harms += [
                ("restore the store", replace(store, store_marker=None), False),
                ("restore public_dir", replace(public, journal_marker=None), False),
                ("restore both", backup, False),
                ("restore the store under its marker", store, False),
                ("restore public_dir under its marker", public, False),
                ("restore both under their markers", replace(store, public=backup.public), False),
            ]
        return [(name, self._one(after), is_ordinary) for name, after, is_ordinary in harms if after != host]

    def _is_stopped(self, host):
        return isinstance(Node(host, self.setup).fence, Stopped)

    def _shown(self, host):
        """All that `Released` would hand out counts as having left."""
        return frozenset(host.store.heads_up_to(host.process.released))

    def _judged(self, world, index, host):
        world = world._replace(hosts=(*world.hosts[:index], host, *world.hosts[index + 1 :]))
        if (
            host
            and (journal := host.public.journal)
            and journal.mark
            and journal.mark.head not in world.released
        ):
            world = world._replace(written=world.written | {journal.mark.head})
        if not (host and host.process):
            return world
        if not world.may_stop and self._is_stopped(host):
            return world._replace(broken=NEEDLESS_STOP)
        if not (new := (self._shown(host) | world.remote.heads) - world.released):
            return world
        places = ({host.store.last.head}, world.written | host.public.heads, world.remote.heads)
        world = world._replace(released=world.released | new, written=world.written - new)
        if world.rash and (world.pushed or not self.bounds.git):
            return world
        if not are_one_history(*world.released):
            return world._replace(broken=FORK)
        if any(sum(_covers(place, head) for place in places) < 2 for head in new):
            return world._replace(broken=ONE_PLACE)
        return world


def _down(host):
    return replace(host, process=None)


def _covers(heads, head):
    return any(each.startswith(head) for each in heads)


def _is_at_rest(host):
    """It is the original, and both records have all that it has accepted."""
    store, process = host.store, host.process
    return bool(
        process
        and store.custody.is_original
        and process.level_at == store.custody.position
        and not (store.holds_back or store.custody.pending or process.attempt)
        and host.public.lines == store.lines_up_to(HELD)
    )
