"""The fence, for every custody and set-up, against a table that is written out here."""

from dataclasses import replace
from itertools import product

from witness.core.custody import Custody, Provenance, Reach
from witness.signer.fence import Open, Provisional, Setup, Stopped, answers_pushes, fence, writes_records

BOTH = (False, True)
SETUPS = [Setup(*flags) for flags in product(BOTH, repeat=5)]
CUSTODIES = [
    Custody("key", provenance, stopped, reach=reach, pending=pending, remote=remote)
    for provenance, stopped, reach, pending, remote in product(
        Provenance, ("", "it has signed elsewhere"), Reach, BOTH, ("", "origin 0a refs/heads/main /")
    )
]

# By whether it has a git publisher, and whether its publishers come first.
THE_VERY_ONE = {
    (False, False): Open,
    (False, True): Provisional,
    (True, False): Provisional,
    (True, True): Provisional,
}

# "command" only watches, but has a publisher that cannot be asked what it holds.
# By what it is to do, and whether it has a git publisher. Then by how signatures have left so far:
#                        none has     through git  directly
A_COPY = {
    ("watch", False):   (Open,        Stopped,     Stopped),
    ("watch", True):    (Open,        Provisional, Stopped),
    ("command", False): (Stopped,     Stopped,     Stopped),
    ("command", True):  (Provisional, Provisional, Stopped),
    ("poll", False):    (Stopped,     Stopped,     Stopped),
    ("poll", True):     (Provisional, Provisional, Stopped),
    ("cosign", False):  (Stopped,     Stopped,     Stopped),
    ("cosign", True):   (Stopped,     Stopped,     Stopped),
}  # fmt: skip


def in_the_table(custody, setup):
    if custody.stopped:
        return Stopped
    if custody.provenance in (Provenance.ORIGINAL, Provenance.UPGRADED):
        has_left_its_remote = custody.remote and setup.signs and not setup.git
        return Stopped if has_left_its_remote else THE_VERY_ONE[setup.git, setup.publish_first]
    signing, watching = "cosign" if setup.cosigns else "poll", "command" if setup.commands else "watch"
    job = signing if setup.signs else watching
    found = A_COPY[job, setup.git][[Reach.NONE, Reach.GIT, Reach.DIRECT].index(custody.reach)]
    lacks_only_what_git_has = custody.pending and setup.git
    return Provisional if found is Stopped and lacks_only_what_git_has else found


def test_fence_is_as_in_the_table(report):
    for custody, setup in product(CUSTODIES, SETUPS):
        assert type(fence(custody, setup)) is in_the_table(custody, setup), (custody, setup)
    report(f"{len(CUSTODIES) * len(SETUPS)} cases")


def test_no_other_part_of_a_custody_moves_the_fence():
    names = ("since", "batch", "journaled", "state_rev", "shared")
    for custody, setup, values in product(CUSTODIES, SETUPS, product((0, 1), repeat=len(names))):
        other = replace(custody, run="1f", **dict(zip(names, values, strict=True)))
        assert fence(other, setup) == fence(custody, setup)
        assert writes_records(other, setup) == writes_records(custody, setup)


def test_only_the_original_or_an_open_node_writes_records():
    for custody, setup in product(CUSTODIES, SETUPS):
        allowed = {Open: True, Provisional: custody.provenance is Provenance.ORIGINAL, Stopped: False}
        assert writes_records(custody, setup) == allowed[in_the_table(custody, setup)], (custody, setup)


def test_only_an_original_that_no_remote_speaks_for_answers_pushes():
    for custody, setup in product(CUSTODIES, SETUPS):
        asked = (setup.cosigns, custody.provenance, custody.stopped, custody.remote)
        assert answers_pushes(custody, setup) == (asked == (True, Provenance.ORIGINAL, "", ""))


def test_every_stop_gives_its_cause_and_the_command_that_ends_it():
    for custody, setup in product(CUSTODIES, SETUPS):
        if isinstance(stop := fence(custody, setup), Stopped):
            assert stop.why
            assert custody.stopped in stop.advice
            assert "`witness store adopt`" in stop.advice


def test_signatures_leave_only_through_git_if_there_is_a_remote_and_no_push_to_answer():
    for setup in SETUPS:
        signing = Reach.GIT if (setup.git, setup.cosigns) == (True, False) else Reach.DIRECT
        assert setup.reach is (signing if setup.signs else Reach.NONE)
